import type { Unit } from "./state/preferences";

export const UNIT_LABEL = { us: "µs", ms: "ms" } as const;
export const NOTHING = "–";

const MAX_POWER = 5; // peta

const formats = new Map<number, Intl.NumberFormat>();

export function fixed(value: number, decimals = 0): string {
  const format =
    formats.get(decimals) ??
    new Intl.NumberFormat("en", {
      minimumFractionDigits: decimals,
      maximumFractionDigits: decimals,
      signDisplay: "negative",
    });
  formats.set(decimals, format);
  return format.format(value);
}

export const inUnit = (us: number, unit: Unit) => (unit === "ms" ? us / 1000 : us);
export const fromUnit = (value: number, unit: Unit) => (unit === "ms" ? value * 1000 : value);

/** To a tenth of a microsecond in either unit. */
export const time = (us: number, unit: Unit) => fixed(inUnit(us, unit), unit === "ms" ? 4 : 1);
export const timeWithUnit = (us: number, unit: Unit) => `${time(us, unit)} ${UNIT_LABEL[unit]}`;

/** For an axis, whose ticks are round. */
export const tick = (value: number) => value.toLocaleString("en", { maximumFractionDigits: 6 });

export const percent = (value: number) => `${fixed(value, 1)}%`;
export const count = (value: number) => fixed(value, Number.isInteger(value) ? 0 : 2);
export const bytes = (value: number) => scaled(value, 1024, ["B", "KiB", "MiB", "GiB", "TiB", "PiB"]);

/** The unit to plot sizes in, so that an axis's ticks are round. */
export function binaryUnit(largest: number) {
  const scale = 1024 ** Math.floor(Math.log2(Math.max(1, largest / 2)) / 10);
  return { scale, name: bytes(scale).split(" ")[1] ?? "" };
}

/** Such as 1.50 TFLOP/s. */
export function metric(value: number, unit: string): string {
  return scaled(
    value,
    1000,
    ["", "k", "M", "G", "T", "P"].map((prefix) => prefix + unit),
  );
}

function scaled(value: number, step: number, units: string[]): string {
  const { power, digits } = inSteps(value, step);
  return `${digits} ${units[power] ?? ""}`.trimEnd();
}

/** A value as three digits or so, and the power of `step` that they count. */
export function inSteps(value: number, step: number) {
  let power = 0;
  while (Math.abs(value) >= step ** (power + 1) && power < MAX_POWER) power++;
  const amount = value / step ** power;
  const decimals = power === 0 || Math.abs(amount) >= 100 ? 0 : Math.abs(amount) >= 10 ? 1 : 2;
  return { power, digits: fixed(amount, decimals) };
}

export const sum = (values: number[]) => values.reduce((total, value) => total + value, 0);
export const maxOf = (values: number[]) => values.reduce((best, value) => Math.max(best, value), 0);
export const clamp = (value: number, low: number, high: number) => Math.max(low, Math.min(high, value));
export const distinct = <T>(values: T[]) => [...new Set(values)];
