/** Paints one frame. Bars carry their own times, so the last answer can be drawn while the next is on its way. */

import type { Arrow, Event, Levels, Stretch, Viewport } from "../api/schema";
import { colorOfName, type Colors, FONT, HUE } from "../colors";
import { clamp, fixed, inUnit, timeWithUnit, UNIT_LABEL } from "../format";
import type { Unit } from "../state/preferences";
import type { Range } from "../state/url";
import { LANE, type Layout, RULER } from "./rows";

export interface Scene {
  width: number;
  height: number;
  scrollTop: number;
  window: Range;
  layout: Layout;
  viewport: Viewport | undefined;
  isHighlighting: boolean;
  selected: Event | undefined;
  range: Range | null;
  /** The part of the trace that is chosen, if any is. */
  chosen: Stretch[];
  colors: Colors;
  unit: Unit;
}

type Context = CanvasRenderingContext2D;

const QUIET_KINDS = new Set(["frame", "step", "device_annotation", "device_other"]);
const DIMMED_OPACITY = 0.38;
const MIN_LABELLED_PIXELS = 22;
const MAX_COORDINATE = 1e5; // canvases lose precision at coordinates far beyond this

export function draw(context: Context, scene: Scene): void {
  const { viewport, selected } = scene;
  context.font = `11px ${FONT}`;
  context.textBaseline = "middle";
  fill(context, scene.colors.surface, 0, 0, scene.width, scene.height);
  drawRows(context, scene);
  if (viewport) {
    drawLevels(context, scene, viewport.levels);
    drawBars(context, scene, viewport);
    context.globalAlpha = 0.28;
    for (const arrow of viewport.arrows) drawArrow(context, scene, arrow, 1);
    context.globalAlpha = 1;
  }
  veilTheRest(context, scene);
  if (selected) drawSelection(context, scene, selected);
  drawRuler(context, scene);
  if (scene.range) drawRange(context, scene, scene.range);
}

const xOf = ({ window: [start, end], width }: Scene, time: number) =>
  ((time - start) * width) / (end - start);
const yOf = ({ scrollTop }: Scene, top: number) => RULER + top - scrollTop;

function laneY(scene: Scene, lane: number): number | undefined {
  const top = scene.layout.laneTops.get(lane);
  return top === undefined ? undefined : yOf(scene, top);
}

/** The left edge and the width of a stretch of time, cut to the canvas and at least a pixel wide. */
function extent(scene: Scene, start: number, end: number): [number, number] {
  const left = clamp(xOf(scene, start), -4, scene.width + 4);
  return [left, Math.max(1, Math.min(xOf(scene, end), scene.width + 4) - left)];
}

function fill(context: Context, color: string, x: number, y: number, width: number, height: number): void {
  context.fillStyle = color;
  context.fillRect(x, y, width, height);
}

/** Round times, far enough apart for their labels. */
function ticksOf({ window: [start, end], width, unit }: Scene) {
  const least = ((end - start) * 130) / width;
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
  const decimals = clamp(-Math.floor(Math.log10(inUnit(step / 1000, unit)) + 1e-9), 0, 6);
  return Array.from({ length: Math.ceil((end - start) / step) + 1 }, (_, index) => {
    const time = (Math.floor(start / step) + index) * step;
    return { time, label: `${fixed(inUnit(time / 1000, unit), decimals)} ${UNIT_LABEL[unit]}` };
  });
}

function drawRows(context: Context, scene: Scene): void {
  const { colors, width, height } = scene;
  context.globalAlpha = 0.6;
  for (const { time } of ticksOf(scene))
    fill(context, colors.line, Math.round(xOf(scene, time)), 0, 1, height);
  context.globalAlpha = 1;
  for (const row of scene.layout.rows) {
    if (row.kind === "process") fill(context, colors.page, 0, yOf(scene, row.top), width, row.height);
    fill(context, colors.line, 0, yOf(scene, row.top + row.height) - 1, width, 1);
  }
}

function drawRuler(context: Context, scene: Scene): void {
  const { colors } = scene;
  fill(context, colors.surface, 0, 0, scene.width, RULER);
  fill(context, colors.line, 0, RULER - 1, scene.width, 1);
  for (const { time, label } of ticksOf(scene)) {
    const x = Math.round(xOf(scene, time));
    fill(context, colors.line, x, 6, 1, RULER - 6);
    context.fillStyle = colors.muted;
    if (x >= 0) context.fillText(label, x + 5, RULER / 2 + 1);
  }
}

function drawLevels(context: Context, scene: Scene, { start_ns, bucket_ns, percent }: Levels): void {
  context.globalAlpha = 0.55;
  for (const { counter, top, height } of scene.layout.rows) {
    if (counter === undefined) continue;
    const base = yOf(scene, top + height) - 1;
    percent[counter]?.forEach((level, bucket) => {
      const [left = 0, right = 0] = [bucket, bucket + 1].map((edge) =>
        Math.round(clamp(xOf(scene, start_ns + edge * bucket_ns), 0, scene.width)),
      );
      fill(context, HUE.blue, left, base, right - left, (-(height - 4) * level) / 100);
    });
  }
  context.globalAlpha = 1;
}

function drawBars(context: Context, scene: Scene, { lanes, labels }: Viewport): void {
  const { colors, isHighlighting } = scene;
  const fills = labels.map(({ name, kind }) => colorOfName(name, colors, QUIET_KINDS.has(kind)));
  for (const bars of lanes) {
    const y = laneY(scene, bars.lane);
    if (y === undefined || y < RULER - LANE || y > scene.height) continue;
    const highlighted = new Set(bars.highlighted);
    bars.start_ns.forEach((start, index) => {
      const end = start + (bars.duration_ns[index] ?? 0);
      if (end < scene.window[0] || start > scene.window[1]) return;
      const [x, width] = extent(scene, start, end);
      const label = bars.label[index] ?? 0;
      const isChosen = highlighted.has(index);
      context.globalAlpha = isHighlighting && !isChosen ? DIMMED_OPACITY : 1;
      // A sliver in a pale colour would not stand out.
      const color = isChosen && width < 4 ? colors.accent : (fills[label] ?? colors.muted);
      fill(context, color, x, y, width > 3 ? width - 1 : width, LANE - 1);
      if (width < MIN_LABELLED_PIXELS) return;
      context.globalAlpha = isHighlighting && !isChosen ? 0.62 : 1;
      context.fillStyle = colors.text;
      const left = Math.max(0, x) + 4;
      context.fillText(
        shortened(context, labels[label]?.name ?? "", x + width - left - 4),
        left,
        y + LANE / 2,
      );
    });
  }
  context.globalAlpha = 1;
}

function shortened(context: Context, text: string, room: number): string {
  const needed = context.measureText(text).width;
  if (needed <= room) return text;
  let length = Math.floor((text.length * room) / needed);
  while (length > 0 && context.measureText(`${text.slice(0, length)}…`).width > room) length--;
  return length > 1 ? `${text.slice(0, length)}…` : "";
}

function drawSelection(context: Context, scene: Scene, { place, links }: Event): void {
  for (const { relation, place: other } of links) {
    if (relation === "parent" || relation === "operator") continue;
    const [from, to] = relation === "launch" || relation === "forward" ? [other, place] : [place, other];
    const flow = relation.startsWith("launch") ? "launch" : "backward";
    drawArrow(
      context,
      scene,
      { flow, from_lane: from.lane, from_ns: from.start_ns, to_lane: to.lane, to_ns: to.start_ns },
      1.5,
    );
  }
  const y = laneY(scene, place.lane);
  if (y === undefined || place.end_ns < scene.window[0]) return;
  const [x, width] = extent(scene, place.start_ns, place.end_ns);
  context.strokeStyle = scene.colors.text;
  context.lineWidth = 2;
  context.strokeRect(x, y, width, LANE - 1);
}

function drawArrow(context: Context, scene: Scene, arrow: Arrow, thickness: number): void {
  const [fromY, toY] = [laneY(scene, arrow.from_lane), laneY(scene, arrow.to_lane)];
  if (fromY === undefined || toY === undefined) return;
  const [x0, x1] = [
    clamp(xOf(scene, arrow.from_ns), -MAX_COORDINATE, MAX_COORDINATE),
    clamp(xOf(scene, arrow.to_ns), -MAX_COORDINATE, MAX_COORDINATE),
  ];
  const [y0, y1] = [fromY + LANE / 2, toY + LANE / 2];
  const bend = clamp(Math.abs(x1 - x0) / 2, 16, 120);
  context.strokeStyle = context.fillStyle = arrow.flow === "launch" ? scene.colors.text : HUE.red;
  context.lineWidth = thickness;
  context.beginPath();
  context.moveTo(x0, y0);
  context.bezierCurveTo(x0 + bend, y0, x1 - bend - 6, y1, x1 - 4, y1);
  context.stroke();
  context.beginPath();
  context.moveTo(x1, y1);
  context.lineTo(x1 - 4 * thickness, y1 - 2.5 * thickness);
  context.lineTo(x1 - 4 * thickness, y1 + 2.5 * thickness);
  context.fill();
}

function veilTheRest(context: Context, scene: Scene): void {
  if (scene.chosen.length === 0) return;
  const xAt = (time: number) => clamp(xOf(scene, time), 0, scene.width);
  let left = 0;
  context.globalAlpha = 0.7;
  for (const { start_ns, end_ns } of [...scene.chosen, { start_ns: Infinity, end_ns: Infinity }]) {
    fill(context, scene.colors.page, left, 0, xAt(start_ns) - left, scene.height);
    left = xAt(end_ns);
  }
  context.globalAlpha = 1;
}

function drawRange(context: Context, scene: Scene, [start, end]: Range): void {
  if (end < scene.window[0] || start > scene.window[1]) return;
  const { colors, height } = scene;
  const [x, width] = extent(scene, start, end);
  context.globalAlpha = 0.12;
  fill(context, colors.accent, x, 0, width, height);
  context.globalAlpha = 1;
  for (const edge of [x, x + width - 1]) fill(context, colors.accent, edge, 0, 1, height);

  const label = timeWithUnit((end - start) / 1000, scene.unit);
  const labelWidth = context.measureText(label).width + 12;
  const left = clamp(x + (width - labelWidth) / 2, 0, scene.width - labelWidth);
  fill(context, colors.accent, left, 3, labelWidth, RULER - 7);
  context.fillStyle = colors.surface;
  context.fillText(label, left + 6, RULER / 2);
}
