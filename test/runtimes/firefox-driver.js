// Puppeteer drives Firefox, since Playwright needs a build of its own.
import assert from "node:assert/strict";
import { launch } from "puppeteer-core";
import { FIREFOX_PREFERENCES, findFirefox } from "./firefox.js";

const WORKER_LISTENER = "chrome://remote/content/shared/js-process-actors/WebDriverWorkerListenerActor.sys.mjs";

/**
 * While anything listens to Firefox's worker debugger, `new Worker` in a worker waits until the listeners have been
 * told. It waits on the condition variable on which the new worker waits for events, and only one of the two is woken
 * (`SetIsDebuggerRegistered` in WorkerPrivate.h), so now and then it never returns. Every WebDriver BiDi session
 * listens, whatever it subscribes to, and no preference stops that. A visitor's browser has no such session.
 */
async function stopListeningToWorkers({ connection }) {
  const { result: tree } = await connection.send("browsingContext.getTree", { "moz:scope": "chrome" });
  const { result } = await connection.send("script.evaluate", {
    expression: `ChromeUtils.importESModule("${WORKER_LISTENER}").unregisterWebDriverWorkerListenerActor()`,
    target: { context: tree.contexts[0].context },
    awaitPromise: false,
  });
  assert.equal(result.type, "success", result.exceptionDetails?.text);
}

export async function launchFirefox(defaultViewport) {
  const firefox = await launch({
    browser: "firefox",
    executablePath: findFirefox(),
    args: ["--remote-allow-system-access"],
    extraPrefsFirefox: FIREFOX_PREFERENCES,
    defaultViewport,
  });
  try {
    await stopListeningToWorkers(firefox);
    return firefox;
  } catch (error) {
    await firefox.close();
    throw error;
  }
}
