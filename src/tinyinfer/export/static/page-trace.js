// Writes profiled runs in the format of tinyinfer's own profiler, which `tinyinfer view` and Perfetto open.

const VERSION = 1;
const GPU = { pid: 0, tid: 1 };
const HOST = { pid: 1000, tid: 1000 };
const TORCH_TYPES = {
  float16: "c10::Half",
  float32: "float",
  int8: "signed char",
  int16: "short int",
  int32: "int",
  int64: "long int",
  uint8: "unsigned char",
  uint32: "unsigned int",
};

export function traceOf(plan, runs, deviceName) {
  const origin = runs[0].start;
  const microseconds = (milliseconds) => Math.round(milliseconds * 1e6) / 1e3;
  const at = (time) => microseconds(time - origin);
  const range = (cat, name, track, start, end, args) => {
    return { ph: "X", cat, name, ...track, ts: at(start), dur: microseconds(end - start), args };
  };
  const inputs = {
    "Input Dims": plan.inputs.map(({ shape }) => shape),
    "Input type": plan.inputs.map(({ dtype }) => TORCH_TYPES[dtype] ?? dtype),
  };

  const events = runs.flatMap(({ start, submitted, end, kernels }, step) => {
    const operator = { "External id": 3 * step + 1 };
    const [submit, readback] = [2, 3].map((n) => ({ ...operator, correlation: 3 * step + n }));
    const onGpu = (kernels ?? []).flatMap((kernel, n) => {
      const dispatch = plan.dispatches[plan.launches[n][0]];
      const arrow = { cat: "ac2g", name: "ac2g", id: step * kernels.length + n + 1 };
      const args = { ...submit, ...argumentsOf(dispatch) };
      return [
        range("kernel", dispatch.kernel, GPU, kernel.start, kernel.end, args),
        { ph: "s", ...arrow, ...HOST, ts: at(start) },
        { ph: "f", ...arrow, ...GPU, ts: at(kernel.start), bp: "e" },
      ];
    });
    return [
      range("user_annotation", `ProfilerStep#${step}`, HOST, start, end, {}),
      range("cpu_op", "model.run", HOST, start, end, { ...operator, ...inputs }),
      range("webgpu_runtime", "submit", HOST, start, submitted, submit),
      range("webgpu_runtime", "readback", HOST, submitted, end, readback),
      ...onGpu,
    ];
  });

  const named = (kind, track, name) => ({ ph: "M", name: `${kind}_name`, ...track, ts: 0, args: { name } });
  return {
    schemaVersion: 1,
    deviceProperties: [{ id: 0, name: deviceName, library: navigator.userAgent }],
    displayTimeUnit: "ms",
    baseTimeNanoseconds: Math.round(performance.timeOrigin + origin) * 1e6,
    tinyinfer: { version: VERSION, recorder: plan.exporter, shaders: plan.shaders, ceilings: null },
    traceEvents: [
      named("process", HOST, "browser"),
      named("thread", HOST, "main"),
      named("process", GPU, `GPU 0: ${deviceName}`),
      named("thread", GPU, "queue"),
      ...events,
    ],
  };
}

function argumentsOf({ grid, threads, nodes, module, flops, bytes, variant, shader }) {
  const launch = { device: 0, stream: GPU.tid, grid: [...grid, 1], block: [threads, 1, 1] };
  return { ...launch, nodes, module, flops, bytes, variant, "matrix units": false, shader };
}
