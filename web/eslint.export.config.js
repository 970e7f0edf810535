// For the files that `tinyinfer export` copies. They lie outside this folder, so run ESLint from the one above.
import js from "@eslint/js";
import { defineConfig } from "eslint/config";

const browser = `AbortController AbortSignal Blob GPUBufferUsage GPUMapMode GPUShaderStage URL URLSearchParams
  crypto document fetch isSecureContext location navigator performance`.split(/\s+/);

export default defineConfig({
  files: ["src/tinyinfer/export/static/*.js"],
  extends: [js.configs.recommended],
  languageOptions: { globals: Object.fromEntries(browser.map((name) => [name, "readonly"])) },
  rules: {
    "no-eval": "error",
    "no-new-func": "error",
    "no-var": "error",
    "prefer-const": "error",
    "no-restricted-syntax": [
      "error",
      {
        selector: "Identifier[name=/^((inner|outer)HTML|insertAdjacentHTML)$/]",
        message: "Names from a model must stay text. Build elements instead.",
      },
    ],
  },
});
