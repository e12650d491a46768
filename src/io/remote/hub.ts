// Files on the Hugging Face Hub, by the address `hf:OWNER/NAME[@REVISION][/PATH]`.

import { hubSettings } from "#host";
import { describe, fail } from "../../core/errors.js";

const ADDRESS = /^hf:((?:datasets\/)?\w[\w.-]*\/\w[\w.-]*)(?:@(refs\/\w+\/[^/]+|\w[\w.-]*))?(?:\/(.*))?$/;

export class HubFile {
  /** The address, in one spelling. */
  readonly name: string;
  /** Inside the repository. It is empty for the repository itself. */
  readonly path: string;
  readonly url: string;

  constructor(who: string, address: string) {
    const [, repository, revision = "main", path = ""] = ADDRESS.exec(address) ?? [];
    const parts = [revision, ...path.split("/")];
    if (!repository || parts.includes("..")) {
      fail("ARGUMENT", `${who}: expected hf:OWNER/NAME[@REVISION][/PATH], not ${describe(address)}`);
    }
    const endpoint = hubSettings().endpoint || "https://huggingface.co";
    this.name = `hf:${repository}${revision === "main" ? "" : `@${revision}`}${path && `/${path}`}`;
    this.path = path;
    this.url = `${endpoint}/${repository}/resolve/${parts.map(encodeURIComponent).join("/")}`;
  }
}
