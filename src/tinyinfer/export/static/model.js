// Replays model.json on WebGPU. Written by `tinyinfer export`; see model.d.ts.

const VERSION = 3;
const PARALLEL_DOWNLOADS = 4;

export async function load({ url = new URL(".", import.meta.url), onProgress, signal } = {}) {
  const folder = new URL(url, globalThis.location?.href);
  folder.pathname = folder.pathname.replace(/\/?$/, "/");
  const failure = new AbortController();
  const get = async (file, cache) => {
    const options = { cache, signal: AbortSignal.any([failure.signal, signal ?? failure.signal]) };
    const response = await fetch(new URL(file, folder), options);
    if (!response.ok) throw new Error(`Cannot load ${response.url}: status ${response.status}.`);
    return response;
  };
  const plan = await (await get("model.json", "no-cache")).json().catch(() => signal?.throwIfAborted());
  if (plan?.version !== VERSION) throw new Error(`${folder}model.json is not the one for this model.js.`);

  const device = await openDevice(plan);
  try {
    device.pushErrorScope("validation");
    device.pushErrorScope("out-of-memory");
    const { STORAGE, UNIFORM, COPY_SRC, COPY_DST } = GPUBufferUsage;
    const usage = STORAGE | UNIFORM | COPY_SRC | COPY_DST;
    const buffers = plan.buffers.map((size) => device.createBuffer({ size, usage }));
    await checkScope(device, "The GPU has too little memory for this model");
    const loading = loadWeights(device, plan.weights, buffers, get, onProgress);
    const [kernels] = await Promise.all([compile(device, plan, buffers), loading]);
    await checkScope(device, "The GPU refused this model");
    signal?.throwIfAborted();
    return createModel(device, plan, buffers, kernels);
  } catch (error) {
    failure.abort();
    device.destroy();
    throw error;
  }
}

async function openDevice(plan) {
  if (!isSecureContext) throw new Error("WebGPU needs a page that is served over HTTPS or from localhost.");
  if (!navigator.gpu) throw new Error("This browser has no WebGPU. Try a current Chrome, Edge or Safari.");
  const adapter = await navigator.gpu.requestAdapter({ powerPreference: "high-performance" });
  if (!adapter) throw new Error("WebGPU found no usable GPU. Is hardware acceleration turned off?");
  const lack = (what) => new Error(`This model needs ${what}, which this browser lacks.`);
  for (const [limit, needed] of Object.entries(plan.limits)) {
    if (adapter.limits[limit] < needed) throw lack(`a ${limit} of ${needed}`);
  }
  for (const { dtype } of [...plan.inputs, ...plan.outputs]) {
    if (!globalThis[arrayName(dtype)]) throw lack(arrayName(dtype));
  }
  const requiredFeatures = ["timestamp-query"].filter((feature) => adapter.features.has(feature));
  return adapter.requestDevice({ requiredFeatures });
}

async function checkScope(device, what) {
  const error = await device.popErrorScope();
  if (error) throw new Error(`${what}: ${error.message}`);
}

async function loadWeights(device, pieces, buffers, get, onProgress) {
  const [waiting, total] = [[...pieces], pieces.reduce((sum, piece) => sum + piece.bytes, 0)];
  let loaded = 0;
  const download = async () => {
    while (waiting.length) {
      const { file, bytes, parts } = waiting.shift();
      const [reader, data] = [(await get(file)).body.getReader(), new Uint8Array(bytes)];
      let at = 0;
      for (let chunk; (chunk = (await reader.read()).value) && (at += chunk.length) <= bytes;) {
        data.set(chunk, at - chunk.length);
        onProgress?.({ loaded: (loaded += chunk.length), total });
      }
      if (at !== bytes) throw new Error(`${file} is damaged: it should have ${bytes} bytes.`);
      at = 0;
      for (const [buffer, offset, size] of parts) {
        device.queue.writeBuffer(buffers[buffer], offset, data, at, size);
        at += size;
      }
      await device.queue.onSubmittedWorkDone(); // or the browser's staging copies pile up
    }
  };
  onProgress?.({ loaded, total });
  await Promise.all(Array.from({ length: PARALLEL_DOWNLOADS }, download));
}

function compile(device, plan, buffers) {
  const pipelines = [];
  // An "auto" layout would drop the bindings that a shader does not use.
  const create = (code, bindings) => {
    const visibility = GPUShaderStage.COMPUTE;
    const entries = bindings.map(({ layout }, binding) => ({ binding, visibility, buffer: layout }));
    const bindGroupLayouts = [device.createBindGroupLayout({ entries })];
    const layout = device.createPipelineLayout({ bindGroupLayouts });
    const module = device.createShaderModule({ code });
    return device.createComputePipelineAsync({ layout, compute: { module } });
  };
  const kernels = plan.dispatches.map(async ({ shader, bindings, grid }) => {
    const pipeline = await (pipelines[shader] ??= create(plan.shaders[shader], bindings));
    const entries = bindings.map(({ buffer, offset, size }, binding) => {
      return { binding, resource: { buffer: buffers[buffer], offset, size } };
    });
    return [pipeline, device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries }), grid];
  });
  return Promise.all(kernels);
}

function createModel(device, plan, buffers, kernels) {
  const spares = [];
  const usage = GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST;
  const write = (buffer, data) => buffer !== null && device.queue.writeBuffer(buffers[buffer], 0, data);
  let ended;
  device.lost.then(({ message }) => (ended ??= `The GPU was lost; load the model again. ${message}`));

  // All is queued before the first await, so calls may overlap and callers may reuse their arrays.
  async function run(inputs, { timestampWrites } = {}) {
    if (ended) throw new Error(ended);
    for (const input of plan.inputs) write(input.buffer, wholeWords(checked(input, inputs)));
    const unknown = Object.keys(inputs ?? {}).find((key) => !plan.inputs.some(({ name }) => name === key));
    if (unknown !== undefined) throw new TypeError(`The model has no input "${unknown}".`);
    write(plan.randomKey, crypto.getRandomValues(new Uint32Array(4)));

    device.pushErrorScope("validation");
    plan.submits.forEach((first, n) => {
      const encoder = device.createCommandEncoder();
      let pass;
      plan.launches.slice(first, plan.submits[n + 1]).forEach(([number, ...turn], offset) => {
        const [pipeline, group, grid] = kernels[number];
        if (!pass || timestampWrites) {
          pass?.end();
          pass = encoder.beginComputePass({ timestampWrites: timestampWrites?.(first + offset) });
        }
        pass.setPipeline(pipeline);
        pass.setBindGroup(0, group, turn);
        pass.dispatchWorkgroups(...grid);
      });
      pass?.end();
      device.queue.submit([encoder.finish()]);
    });
    const sources = [...plan.outputs.map(({ buffer }) => buffers[buffer]), buffers.at(-1)];
    const copies = spares.pop() ?? sources.map(({ size }) => device.createBuffer({ size, usage }));
    const encoder = device.createCommandEncoder();
    sources.forEach((source, n) => encoder.copyBufferToBuffer(source, 0, copies[n], 0, source.size));
    encoder.clearBuffer(buffers.at(-1)); // the status
    device.queue.submit([encoder.finish()]);

    const mapped = copies.map((copy) => copy.mapAsync(GPUMapMode.READ));
    await Promise.all([checkScope(device, "The run failed"), ...mapped]).catch((error) => {
      throw ended ? new Error(ended) : error;
    });
    const results = plan.outputs.map(({ name, dtype, shape }, n) => [
      name,
      new globalThis[arrayName(dtype)](copies[n].getMappedRange(), 0, sizeOf(shape)).slice(),
    ]);
    const peaks = new Float32Array(copies.at(-1).getMappedRange());
    const fault = plan.checks.find(([n, least, most]) => peaks[n] && (peaks[n] < least || peaks[n] > most));
    copies.forEach((copy) => copy.unmap());
    spares.push(copies);
    if (fault) throw new RangeError(fault[3]);
    return Object.fromEntries(results);
  }

  const destroy = () => {
    ended = "The model was destroyed.";
    device.destroy();
  };
  const describe = ({ name, dtype, shape }) => ({ name, dtype, shape: [...shape] });
  return { inputs: plan.inputs.map(describe), outputs: plan.outputs.map(describe), device, run, destroy };
}

function checked({ name, dtype, shape, indices }, inputs) {
  const fault = (what, Type = RangeError) => new Type(`Input "${name}", ${dtype}[${shape}], ${what}.`);
  const Typed = globalThis[arrayName(dtype)];
  const given = inputs?.[name];
  if (!(given instanceof Typed || Array.isArray(given))) throw fault(`must be a ${Typed.name}`, TypeError);
  if (given.length !== sizeOf(shape)) throw fault(`needs ${sizeOf(shape)} values, not ${given.length}`);
  const data = given instanceof Typed ? given : new Typed(given.length);
  for (let i = 0; data !== given && i < data.length; i++) {
    const [value, isFloat] = [given[i], dtype.startsWith("float")];
    const fits = isFloat ? typeof value === "number" : typeof value === "bigint" || Number.isInteger(value);
    if (fits) data[i] = dtype.endsWith("64") ? BigInt(value) : Number(value);
    if (!fits || (!isFloat && data[i] != value)) throw fault(`cannot hold ${value}`);
  }
  for (const { node, entries, stride, size, start, step, count } of indices) {
    data.forEach((index, i) => {
      const place = ((Math.floor(i / stride) % size) - start) / step;
      if (Number.isInteger(place) && place >= 0 && place < count && (index < -entries || index >= entries)) {
        throw fault(`holds the index ${index}, and node "${node}" has only ${entries} entries`);
      }
    });
  }
  return data;
}

function wholeWords(data) {
  if (data.byteLength % 4 === 0) return data;
  const padded = new data.constructor(Math.ceil(data.length / 4) * 4);
  padded.set(data);
  return padded;
}

function arrayName(dtype) {
  if (dtype === "bool") return "Uint8Array";
  return `${dtype.endsWith("64") ? "Big" : ""}${dtype[0].toUpperCase()}${dtype.slice(1)}Array`;
}

function sizeOf(shape) {
  return shape.reduce((a, b) => a * b, 1);
}
