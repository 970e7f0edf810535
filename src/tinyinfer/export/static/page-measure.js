// Times a model's runs. All times are in milliseconds, on the clock of `performance.now`.

const DISPATCHES_PER_QUERY_SET = 2048; // a set holds at most 4,096 timestamps

/** Floats lie in [0, 1) and indices in their table; all else is 1, as in a mask. */
export function madeUpInputs(plan) {
  let state = 123456789;
  const random = () => (state = (state * 48271) % 2147483647) / 2147483647; // seeded, so that visits compare
  const valuesFor = ({ dtype, shape, indices }) => {
    const length = shape.reduce((a, b) => a * b, 1);
    if (dtype.startsWith("float")) return globalThis[`F${dtype.slice(1)}Array`].from({ length }, random);
    const bits = Number(dtype.replace(/\D/g, "") || 8);
    const entries = Math.min(2 ** (bits - 1), ...indices.map((index) => index.entries));
    const value = () => (indices.length ? Math.floor(random() * entries) : 1);
    const kind = `${dtype.startsWith("int") ? "Int" : "Uint"}${bits}Array`;
    if (bits === 64) return globalThis[`Big${kind}`].from({ length }, () => BigInt(value()));
    return globalThis[kind].from({ length }, value);
  };
  return Object.fromEntries(plan.inputs.map((input) => [input.name, valuesFor(input)]));
}

/** One run, which DevTools shows among the timings of its Performance panel. */
export async function timedRun(model, inputs, phase, options) {
  const start = performance.mark("inference:start").startTime;
  const running = model.run(inputs, options);
  const submitted = performance.now();
  const outputs = await running;
  const end = performance.mark("inference:end").startTime;
  performance.measure("inference", { start, end, detail: { phase } });
  return { outputs, start, submitted, end };
}

/** One run with `kernels`: each dispatch's start and end, or null where there are no timestamp queries. */
export async function profiledRun(model, inputs, dispatches) {
  const { device } = model;
  if (!dispatches || !device.features.has("timestamp-query")) {
    return { ...(await timedRun(model, inputs, "profile")), kernels: null };
  }
  const sets = [];
  for (let first = 0; first < dispatches; first += DISPATCHES_PER_QUERY_SET) {
    const count = 2 * Math.min(DISPATCHES_PER_QUERY_SET, dispatches - first);
    sets.push(device.createQuerySet({ type: "timestamp", count }));
  }
  const timestampWrites = (dispatch) => {
    const querySet = sets[Math.floor(dispatch / DISPATCHES_PER_QUERY_SET)];
    const index = 2 * (dispatch % DISPATCHES_PER_QUERY_SET);
    return { querySet, beginningOfPassWriteIndex: index, endOfPassWriteIndex: index + 1 };
  };
  const run = await timedRun(model, inputs, "profile", { timestampWrites });
  const stamps = await Promise.all(sets.map((set) => readAndDestroy(device, set)));
  const hasClock = stamps.flat().some((stamp) => stamp > 0n); // some versions of macOS give only zeros
  return { ...run, kernels: hasClock ? onHostClock(stamps.flat(), run) : null };
}

async function readAndDestroy(device, querySet) {
  const { QUERY_RESOLVE, COPY_SRC, COPY_DST, MAP_READ } = GPUBufferUsage;
  const size = 8 * querySet.count;
  const resolved = device.createBuffer({ size, usage: QUERY_RESOLVE | COPY_SRC });
  const readable = device.createBuffer({ size, usage: MAP_READ | COPY_DST });
  const encoder = device.createCommandEncoder();
  encoder.resolveQuerySet(querySet, 0, querySet.count, resolved, 0);
  encoder.copyBufferToBuffer(resolved, 0, readable, 0, size);
  device.queue.submit([encoder.finish()]);
  await readable.mapAsync(GPUMapMode.READ);
  const nanoseconds = [...new BigUint64Array(readable.getMappedRange())];
  for (const used of [querySet, resolved, readable]) used.destroy();
  return nanoseconds;
}

/** WebGPU cannot read both clocks at once, so the kernels are put where the submit ends, if they fit there. */
function onHostClock(stamps, { start, submitted, end }) {
  const origin = stamps.find((stamp) => stamp > 0n) ?? 0n; // Metal gives zeros for an empty pass
  let latest = 0; // a pass can take its first timestamp while the one before drains
  const times = stamps.map((stamp) => (latest = Math.max(latest, Number(stamp - origin) / 1e6)));
  const offset = Math.max(start, Math.min(submitted, end - latest));
  return Array.from({ length: times.length / 2 }, (_, n) => ({
    start: offset + times[2 * n],
    end: offset + times[2 * n + 1],
  }));
}

/** As `tinyinfer bench` has them: the sample's deviation, and percentiles by linear interpolation. */
export function statistics(samples) {
  const [sorted, runs] = [Float64Array.from(samples).sort(), samples.length];
  const percentile = (share) => {
    const place = share * (runs - 1);
    const [below, above] = [sorted[Math.floor(place)], sorted[Math.ceil(place)]];
    return below + (above - below) * (place % 1);
  };
  const mean = sum(samples) / runs;
  const deviation = runs > 1 ? Math.sqrt(sum(samples.map((x) => (x - mean) ** 2)) / (runs - 1)) : 0;
  const [min, median, p95, p99, max] = [0, 0.5, 0.95, 0.99, 1].map(percentile);
  return { runs, mean, median, deviation, p95, p99, min, max };
}

export function sum(numbers) {
  return numbers.reduce((a, b) => a + b, 0);
}
