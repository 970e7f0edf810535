// Written by `tinyinfer export`. A tensor is a flat typed array in row-major order.

/** Downloads the weights and builds the model on the GPU. It rejects, with the cause, where it cannot run. */
export function load(options?: LoadOptions): Promise<Model>;

export interface LoadOptions {
  /** The folder that holds model.json and the weights. By default, that of model.js. */
  url?: string | URL;
  /** Called as the weights arrive, with counts of bytes. */
  onProgress?: (progress: { loaded: number; total: number }) => void;
  /** Cancels the loading. */
  signal?: AbortSignal;
}

export interface Model {
  readonly inputs: readonly TensorInfo<keyof Inputs>[];
  readonly outputs: readonly TensorInfo<keyof Outputs>[];
  /** The model's own `GPUDevice`. It has the feature `timestamp-query` where the browser offers it. */
  readonly device: Device;
  /** Calls may overlap. The inputs are copied before it returns, and the outputs are the caller's. */
  run(inputs: Inputs, options?: RunOptions): Promise<Outputs>;
  /** Frees the GPU's memory. Runs that are under way, and later ones, reject. */
  destroy(): void;
}

export interface RunOptions {
  /** Gives each dispatch a pass of its own, with the `GPUComputePassTimestampWrites` that this returns. */
  timestampWrites?: (dispatch: number) => object | undefined;
}

export interface TensorInfo<Name = string> {
  readonly name: Name;
  /** As in NumPy: "float32", "int64", "bool" and so on. */
  readonly dtype: string;
  readonly shape: readonly number[];
}

/** A plain array, which is converted if every value fits the input's type. */
export type Numbers = readonly (number | bigint)[];

/** `GPUDevice`, in a project that has WebGPU's types. */
export type Device = typeof globalThis extends { GPUDevice: { prototype: infer Known } } ? Known : unknown;
