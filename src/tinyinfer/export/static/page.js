// The benchmark page. Names from the model reach the document only as text.

import { load } from "./model.js";
import { madeUpInputs, profiledRun, statistics, sum, timedRun } from "./page-measure.js";
import { traceOf } from "./page-trace.js";

// Warming up and profiling each end at a count or after a time, so that a slow GPU shows figures soon.
const WARM_UP = { runs: 5, milliseconds: 1000 };
const PROFILE = { runs: 10, milliseconds: 2000 };
const MILLISECONDS_BETWEEN_REDRAWS = 250;
const FIGURES = ["Mean", "Median", "Deviation", "P95", "P99", "Min", "Max"];
const ENOUGH_RUNS = 50;
const MOST_BARS = 100;
const SHOWN_KERNELS = 10;
const SHOWN_VALUES = 4;

const byId = (id) => document.getElementById(id);
const decimals = (digits) => (value) =>
  value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
const showMs = decimals(2);
const showFraction = (value) => (Math.abs(value) < 0.001 ? value.toExponential(2) : value.toPrecision(4));
const showValue = (value) => (Number.isInteger(Number(value)) ? String(value) : showFraction(value));
const showBytes = (n) =>
  n < 2 ** 20 ? `${decimals(1)(n / 2 ** 10)} KiB` : `${decimals(1)(n / 2 ** 20)} MiB`;
const counted = (count, one, many = `${one}s`) => `${decimals(0)(count)} ${count === 1 ? one : many}`;

main().catch(showError);

async function main() {
  showStatus("Loading the model.");
  const start = performance.now();
  const model = await load({ onProgress: showDownload });
  const loadTime = performance.now() - start;
  const plan = await (await fetch("model.json")).json();

  showStatus("Running the model.");
  const inputs = madeUpInputs(plan);
  const first = await timedRun(model, inputs, "first");
  showHeader(model, plan, loadTime, first.end - first.start);
  showTensors(model, inputs, first.outputs);
  showUsage(model, inputs);
  showLatency(model, [], []);
  showStatus("Ready.");
  byId("results").hidden = false;

  byId("runs").value = new URLSearchParams(location.search).get("runs") ?? byId("runs").value;
  byId("controls").onsubmit = async (event) => {
    event.preventDefault();
    setBusy(true);
    await benchmark(model, plan, inputs, byId("runs").valueAsNumber).catch(showError);
    setBusy(false);
  };
  byId("controls").requestSubmit();
}

async function benchmark(model, plan, inputs, runs) {
  let isStopped = false;
  byId("stop").onclick = () => (isStopped = true);
  const repeat = async (limit, run) => {
    const deadline = performance.now() + limit.milliseconds;
    for (let n = 0; n < limit.runs && !isStopped && performance.now() < deadline; n++) await run();
  };
  const [profiles, samples] = [[], []];

  showStatus("Warming up.");
  await repeat(WARM_UP, () => timedRun(model, inputs, "warm-up"));

  // Timing each kernel slows a run, so these runs are not among the samples.
  showStatus("Profiling.");
  await repeat(PROFILE, async () => profiles.push(await profiledRun(model, inputs, plan.launches.length)));
  if (profiles.length) {
    showKernels(plan, profiles);
    byId("download").onclick = () => download(traceOf(plan, profiles, deviceName(model)));
    byId("download").disabled = false;
  }

  let redrawn = -Infinity;
  await repeat({ runs, milliseconds: Infinity }, async () => {
    if (performance.now() - redrawn > MILLISECONDS_BETWEEN_REDRAWS) {
      showStatus(`Timing run ${samples.length + 1} of ${runs}.`, samples.length / runs);
      showLatency(model, samples, profiles);
      redrawn = performance.now();
    }
    const { start, end } = await timedRun(model, inputs, "timed");
    samples.push(end - start);
  });
  showLatency(model, samples, profiles);
  showStatus(`${samples.length < runs ? "Stopped after" : "Finished"} ${counted(samples.length, "run")}.`);
}

function download(trace) {
  const href = URL.createObjectURL(new Blob([JSON.stringify(trace)], { type: "application/json" }));
  element("a", { href, download: `browser.${Date.now()}.pt.trace.json` }).click();
  URL.revokeObjectURL(href);
}

function deviceName({ device: { adapterInfo: info } }) {
  return info?.description || [info?.vendor, info?.architecture].filter(Boolean).join(" ") || "unnamed GPU";
}

function setBusy(isBusy) {
  byId("start").disabled = byId("runs").disabled = isBusy;
  byId("stop").disabled = !isBusy;
}

/** Without a `share` there is no bar: an animated one would compete with the model for the GPU. */
function showStatus(text, share) {
  byId("error").hidden = true;
  byId("status").textContent = text;
  byId("progress").hidden = share === undefined;
  byId("progress").value = share ?? 0;
}

function showError(error) {
  showStatus("");
  Object.assign(byId("error"), { textContent: error.message, hidden: false });
}

function showDownload({ loaded, total }) {
  if (loaded === total) showStatus("Compiling shaders.");
  else showStatus(`Loading the weights: ${showBytes(loaded)} of ${showBytes(total)}.`, loaded / total);
}

function showHeader(model, plan, loadTime, firstRunTime) {
  document.title = `${plan.name} · tinyinfer`;
  byId("name").textContent = plan.name;
  byId("summary").textContent = [
    `On ${deviceName(model)}`,
    `${showBytes(sum(plan.weights.map(({ bytes }) => bytes)))} of weights, ${plan.precision}`,
    counted(plan.launches.length, "dispatch", "dispatches"),
    `loaded in ${decimals(0)(loadTime)} ms`,
    `first run ${showMs(firstRunTime)} ms`,
  ].join(" · ");
}

function showLatency(model, samples, profiles) {
  const onGpu = profiles.filter(({ kernels }) => kernels).map(({ kernels }) => sum(kernels.map(duration)));
  const series = { "Whole run": samples, ...(onGpu.length && { Kernels: onGpu }) };
  const columns = Object.values(series).map(statistics);
  const rows = FIGURES.map((title) => {
    const figures = columns.map((column) => column.runs && `${showMs(column[title.toLowerCase()])} ms`);
    return [title, ...figures.map((figure) => figure || "–")];
  });
  fill("latency", ["Figure"], Object.keys(series), [...rows, ["Runs", ...columns.map(({ runs }) => runs)]]);

  const latest = samples.slice(-MOST_BARS);
  const bars = latest.map((time) => {
    const bar = element("div", { title: `${showMs(time)} ms` });
    bar.style.height = `${(100 * time) / Math.max(...latest)}%`;
    return bar;
  });
  byId("samples").replaceChildren(...bars);

  const notes = [
    "A whole run is from arrays in to arrays out.",
    bars.length > 0 &&
      `A bar for each ${samples.length > MOST_BARS ? `of the last ${MOST_BARS} runs` : "run"}.`,
    samples.length < ENOUGH_RUNS && `Steady statistics take at least ${ENOUGH_RUNS} runs.`,
    model.device.adapterInfo?.isFallbackAdapter && "This is a software adapter: a real GPU is far faster.",
    model.device.features.has("timestamp-query")
      ? "Browsers may round times, often to 0.1 ms."
      : "This browser offers no timestamp queries, so the kernels are not timed.",
  ];
  byId("notes").textContent = notes.filter(Boolean).join(" ");
}

function showKernels(plan, profiles) {
  if (!profiles[0].kernels) return;
  const timed = plan.dispatches.map((dispatch) => ({ ...dispatch, time: 0 }));
  plan.launches.forEach(([number], n) => {
    timed[number].time += sum(profiles.map(({ kernels }) => duration(kernels[n]))) / profiles.length;
  });
  const total = sum(timed.map(({ time }) => time));
  const slowest = timed.sort((a, b) => b.time - a.time).slice(0, SHOWN_KERNELS);
  const rows = slowest.map(({ kernel, nodes, time }) => [
    kernel,
    nodes.length > 1 ? `${nodes[0]} +${nodes.length - 1}` : nodes.join(""),
    decimals(3)(time),
    total ? `${decimals(1)((100 * time) / total)}%` : "–",
  ]);
  fill("kernels", ["Kernel", "Nodes"], ["Mean ms", "Share"], rows);
  byId("kernel-section").hidden = false;
}

function showTensors(model, inputs, outputs) {
  const row = (role, { name, dtype, shape }, data) => {
    const first = Array.from(data.subarray(0, SHOWN_VALUES), showValue).join(", ");
    const extreme = (isBeyond) =>
      data.length ? showValue(data.reduce((a, b) => (isBeyond(b, a) ? b : a))) : "–";
    const range = [extreme((b, a) => b < a), extreme((b, a) => b > a)];
    return [
      role,
      name,
      `${dtype}[${shape.join(", ")}]`,
      first + (data.length > SHOWN_VALUES ? ", …" : ""),
      ...range,
    ];
  };
  fill(
    "tensors",
    ["Role", "Name", "Type", "Values"],
    ["Min", "Max"],
    [
      ...model.inputs.map((info) => row("Input", info, inputs[info.name])),
      ...model.outputs.map((info) => row("Output", info, outputs[info.name])),
    ],
  );
}

function showUsage(model, inputs) {
  const key = (name) => (/^[a-z]\w*$/i.test(name) ? name : `[${JSON.stringify(name)}]`);
  const array = (data) => `new ${data.constructor.name}(${data.length})`;
  byId("usage").textContent = [
    'import { load } from "./model.js";',
    "",
    "const model = await load();",
    "const outputs = await model.run({",
    ...model.inputs.map(({ name }) => `  ${key(name)}: ${array(inputs[name])},`),
    "});",
  ].join("\n");
}

/** Columns of text come first, and then those of numbers. */
function fill(id, textTitles, numberTitles, rows) {
  const line = (tag, cells) => {
    const cell = (text, column) =>
      element(tag, column < textTitles.length ? { title: text } : { className: "number" }, text);
    return element("tr", {}, ...cells.map(cell));
  };
  const head = element("thead", {}, line("th", [...textTitles, ...numberTitles]));
  byId(id).replaceChildren(head, element("tbody", {}, ...rows.map((row) => line("td", row))));
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function duration({ start, end }) {
  return end - start;
}
