/** The stretch of time in sight, in nanoseconds. It is the URL's `window`. */

import { clamp } from "../format";
import { asRange, getParam, type Range, rangeText, setParams } from "../state/url";

const MIN_WINDOW_NS = 200;

export function fitted(wanted: Range | null, traceEnd: number): Range {
  const limit = Math.max(MIN_WINDOW_NS, traceEnd);
  if (!wanted) return [0, limit];
  const width = clamp(Math.round(wanted[1] - wanted[0]), MIN_WINDOW_NS, limit);
  const start = clamp(Math.round(wanted[0]), 0, limit - width);
  return [start, start + width];
}

/** Zooms by `factor` around the fraction `anchor` of the window, then pans by `shift` windows. */
export function moveWindow(traceEnd: number, { factor = 1, anchor = 0.5, shift = 0 }): void {
  const [start, end] = fitted(asRange(getParam("window")), traceEnd);
  const width = Math.max(MIN_WINDOW_NS, (end - start) * factor);
  const next = start + (end - start - width) * anchor + width * shift;
  setParams({ window: rangeText(fitted([next, next + width], traceEnd)) });
}
