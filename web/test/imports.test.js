/** No file of the page imports itself by way of others, not even for a type. */

import assert from "node:assert/strict";
import { test } from "node:test";
import ts from "typescript";

const OPTIONS = { moduleResolution: ts.ModuleResolutionKind.Bundler };

function importsOf(file) {
  return ts
    .preProcessFile(ts.sys.readFile(file))
    .importedFiles.filter(({ fileName }) => fileName.startsWith("."))
    .flatMap(({ fileName }) => {
      return ts.resolveModuleName(fileName, file, OPTIONS, ts.sys).resolvedModule?.resolvedFileName ?? [];
    });
}

test("the imports form no cycle", () => {
  const visited = new Set();
  const visit = (file, path) => {
    assert.ok(!path.includes(file), [...path.slice(path.indexOf(file)), file].join(" -> "));
    if (visited.has(file)) return;
    visited.add(file);
    for (const imported of importsOf(file)) visit(imported, [...path, file]);
  };
  visit("src/main.tsx", []);
  assert.ok(visited.has("src/views/Overview.tsx"));
});
