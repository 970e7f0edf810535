/** The ways from one view, or one trace, to another. */

import { ask, type QueryOf, type TraceName } from "../api/client";
import type { Place } from "../api/schema";
import { type Changes, getParam, navigate, paramKeys, type Range, rangeText, setParams } from "./url";

export type Highlight = Pick<
  QueryOf<"/api/match">,
  "search" | "name" | "table" | "row" | "from_ns" | "to_ns" | "critical"
>;
export type Part = Pick<TraceName, "step_name" | "steps" | "within">;
export type TableName = NonNullable<Highlight["table"]>;

export const NO_HIGHLIGHT = {
  search: null,
  name: null,
  table: null,
  row: null,
  match: null,
  from_ns: null,
  to_ns: null,
  critical: null,
};
const FRESH_TIMELINE = { ...NO_HIGHLIGHT, view: "trace", event: null, range: null, closed: null };

// These mean something in one trace only. Sorting, filters and the like carry over to the next.
const OF_ONE_TRACE =
  /^(event|window|range|table|match|name|stage|step|from_ns|to_ns|peak_flops|peak_bandwidth)$|^whatif\.|(^|\.)(row|closed)$|\.(page|open|root|device|range)$/;
const OF_ONE_PART = /^(table|match|row|step|stage)$|\.(row|closed|page|open|root|range)$/;
const IN_A_DRAWER = /^(stacks\.(search|page|row|where\..*)|launch\.open)$/;
const CONTEXT_WIDTHS = 3;
const MIN_CONTEXT_NS = 5000;

export function changesForTrace({ run, worker, span, file, rank, capture }: TraceName): Changes {
  const next = { run, worker, span, file: file ?? null, rank: rank ?? null, capture: capture ?? null };
  if (Object.entries(next).every(([key, value]) => getParam(key) === value)) return {};
  return { ...without(OF_ONE_TRACE), ...next };
}

export const partOf = ({ step_name, steps, within }: Part): Part => ({ step_name, steps, within });

/** The same parameters, as those of the second trace of a comparison. */
export function asOther<T extends object>(names: T) {
  return Object.fromEntries(Object.entries(names).map(([key, value]) => [`other_${key}`, value])) as {
    [Key in keyof T & string as `other_${Key}`]: T[Key];
  };
}

/** Rows are others in another part of the trace, but its events and its times stay what they are. */
export function choosePart(changes: Changes): void {
  navigate({ ...without(OF_ONE_PART), ...changes });
}

/** Opens a row's drawer, or with null shuts it. What was chosen in one row's drawer would mislead in the next. */
export function openDrawer(table: string, row: number | null): void {
  navigate({ ...without(IN_A_DRAWER), [`${table}.open`]: row });
}

/** Opens the timeline at the first of these events, or at the longest, with all of them highlighted. */
export async function showEvents(trace: TraceName, highlight: Highlight, longest = false): Promise<void> {
  // If this fails, so will the timeline's own request, and it says why.
  const match = await ask("/api/match", { ...trace, ...highlight, longest }).catch(() => null);
  const first: Changes = match?.place ? { match: match.index, ...focusOn(match.place) } : { window: null };
  navigate({
    ...changesForTrace(trace),
    ...partOf(trace),
    ...FRESH_TIMELINE,
    ...highlight,
    critical: highlight.critical ? 1 : null,
    ...first,
  });
}

/** Holds a highlight by name to a stretch of time. */
export function during([startUs, endUs]: Range): Highlight {
  return { from_ns: Math.round(1000 * startUs), to_ns: Math.round(1000 * endUs) };
}

/** Opens the timeline on a stretch of time, which it marks. */
export function showStretch(startUs: number, endUs: number): void {
  const start = Math.round(1000 * startUs);
  const range: Range = [start, Math.max(start + 1, Math.round(1000 * endUs))];
  navigate({ ...FRESH_TIMELINE, range: rangeText(range), window: rangeText(padded(range, 0.05)) });
}

export function selectEvent(place: Place, go = setParams): void {
  go({ ...focusOn(place), range: null });
}

/** Opens a table at the row that counts an event. False if none does. */
export async function showRow(trace: TraceName, view: string, table: TableName, event: number) {
  const { row } = await ask("/api/row", { ...trace, table, event });
  if (row === null) return false;
  const [id = "", by = null] = table.split(":");
  const hiding = new RegExp(`^${id}\\.(search|page|closed|open|where\\..*)$`);
  navigate({
    ...without(hiding),
    view,
    [`${id}.by`]: by,
    [`${id}.row`]: row,
  });
  return true;
}

export function padded([start, end]: Range, widths: number, least = 100): Range {
  const margin = Math.round(Math.max(least, widths * (end - start)));
  return [Math.max(0, start - margin), end + margin];
}

function without(keys: RegExp): Changes {
  return Object.fromEntries(paramKeys().flatMap((key) => (keys.test(key) ? [[key, null]] : [])));
}

function focusOn({ event, start_ns, end_ns }: Place): Changes {
  return { event, window: rangeText(padded([start_ns, end_ns], CONTEXT_WIDTHS, MIN_CONTEXT_NS)) };
}
