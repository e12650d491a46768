import { findBrowser } from "../browser/support.js";

export const findFirefox = () => findBrowser("FIREFOX", "firefox-esr");

/** A page's console goes to standard output, and the browser calls nobody. */
export const FIREFOX_PREFERENCES = {
  "devtools.console.stdout.content": true,
  "network.dns.disabled": true,
  "network.trr.mode": 5,
  "network.captive-portal-service.enabled": false,
  "network.connectivity-service.enabled": false,
  "datareporting.policy.dataSubmissionEnabled": false,
};
