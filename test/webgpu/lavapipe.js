// Points Vulkan, in this process and its children, at the software driver that CONTRIBUTING.md says to install.
import { fileURLToPath } from "node:url";

const LAVAPIPE = `../../.cache/lavapipe/share/vulkan/icd.d/lvp_icd.${process.arch === "x64" ? "x86_64" : "aarch64"}.json`;
process.env.VK_ICD_FILENAMES ??= fileURLToPath(new URL(LAVAPIPE, import.meta.url));
