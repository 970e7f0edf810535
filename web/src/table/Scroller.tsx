import { type ReactNode, useLayoutEffect, useRef, useState } from "react";

import { clamp } from "../format";
import { useSize } from "../parts/useSize";

interface Props {
  label: string;
  total: number;
  /** The place of a row to bring into sight, or -1. */
  reveal: number;
  /** Draws the rows from `first` up to `end`. */
  children: (first: number, end: number) => ReactNode;
}

const ROWS_IN_SIGHT = 16;
const PIXELS_PER_ROW = 32;
const MAX_HEIGHT_PIXELS = 10_000_000; // browsers cap an element's height not far above this

/**
 * Scrolls a row at a time, as a spreadsheet does, at a cost that does not depend on the number of rows.
 * Ant Design's own virtual table walks all of them in every frame.
 */
export function Scroller({ label, total, reveal, children }: Props) {
  const scroller = useRef<HTMLDivElement>(null);
  const [rows, { height }] = useSize();
  const [scrollTop, setScrollTop] = useState(0);
  const lastFirst = total - ROWS_IN_SIGHT;
  const pixelsPerRow = Math.min(PIXELS_PER_ROW, MAX_HEIGHT_PIXELS / lastFirst);
  const first = clamp(Math.round(scrollTop / pixelsPerRow), 0, lastFirst);

  useLayoutEffect(() => {
    scroller.current?.scrollTo(0, (reveal - ROWS_IN_SIGHT / 2) * pixelsPerRow);
  }, [reveal, pixelsPerRow, total]);

  return (
    <div
      ref={scroller}
      className="scroller"
      role="group"
      aria-label={label}
      tabIndex={0}
      style={{ height: height || (ROWS_IN_SIGHT + 1) * PIXELS_PER_ROW }}
      onScroll={(event) => setScrollTop(event.currentTarget.scrollTop)}
    >
      <div ref={rows}>{children(first, first + ROWS_IN_SIGHT)}</div>
      <div style={{ height: lastFirst * pixelsPerRow }} />
    </div>
  );
}
