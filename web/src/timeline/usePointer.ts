import { type PointerEvent, useRef, useState } from "react";

import { clamp } from "../format";
import { type Range, rangeText, setParams } from "../state/url";
import { RULER } from "./rows";
import { moveWindow } from "./window";

export type DragMode = "select" | "pan";

export interface Point {
  x: number;
  y: number;
}

interface Options {
  mode: DragMode;
  traceEnd: number;
  width: number;
  timeAt: (x: number) => number;
  scrollBy: (pixels: number) => void;
  onClick: (point: Point) => void;
}

const MIN_DRAG_PIXELS = 4;

/** Hovering, clicking, and dragging to pan or to mark a range. Shift swaps the two, and the ruler always marks. */
export function usePointer({ mode, traceEnd, width, timeAt, scrollBy, onClick }: Options) {
  const [hover, setHover] = useState<Point | null>(null);
  const [marking, setMarking] = useState<Range | null>(null);
  const drag = useRef<{ from: Point; last: Point; fromTime: number; pans: boolean; hasMoved: boolean }>(null);

  const pointOf = ({ nativeEvent }: PointerEvent): Point => ({
    x: nativeEvent.offsetX,
    y: nativeEvent.offsetY,
  });
  const rangeTo = (fromTime: number, { x }: Point): Range => {
    const time = timeAt(clamp(x, 0, width));
    return [Math.round(Math.min(fromTime, time)), Math.round(Math.max(fromTime, time))];
  };
  const finish = () => {
    drag.current = null;
    setMarking(null);
  };

  const handlers = {
    onPointerDown: (event: PointerEvent) => {
      if (event.button > 1) return;
      const from = pointOf(event);
      const pans = event.button === 1 || (from.y > RULER && (mode === "pan") !== event.shiftKey);
      drag.current = { from, last: from, fromTime: timeAt(from.x), pans, hasMoved: false };
      event.currentTarget.setPointerCapture(event.pointerId);
    },
    onPointerMove: (event: PointerEvent) => {
      const [point, current] = [pointOf(event), drag.current];
      setHover(current ? null : point);
      if (!current) return;
      current.hasMoved ||= Math.hypot(point.x - current.from.x, point.y - current.from.y) >= MIN_DRAG_PIXELS;
      if (!current.hasMoved) return;
      if (current.pans) {
        moveWindow(traceEnd, { shift: (current.last.x - point.x) / width });
        scrollBy(current.last.y - point.y);
      } else setMarking(rangeTo(current.fromTime, point));
      current.last = point;
    },
    onPointerUp: (event: PointerEvent) => {
      const current = drag.current;
      if (current && !current.hasMoved) onClick(current.from);
      else if (current && !current.pans)
        setParams({
          range: rangeText(rangeTo(current.fromTime, pointOf(event))),
          event: null,
          "totals.page": null,
          "totals.row": null,
        });
      finish();
    },
    onPointerCancel: finish,
    onPointerLeave: () => setHover(null),
  };
  return { hover, marking, handlers };
}
