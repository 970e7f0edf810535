import type { EChartsOption, LineSeriesOption } from "echarts";
import { type PointerEvent, useMemo, useState } from "react";

import type { MemoryPoint } from "../api/schema";
import { Chart } from "../charts/Chart";
import { tooltip } from "../charts/tooltip";
import { HUE } from "../colors";
import { binaryUnit, bytes, clamp, inUnit, maxOf, tick, timeWithUnit, UNIT_LABEL } from "../format";
import { t } from "../i18n";
import { type Unit, useUnit } from "../state/preferences";
import type { Range } from "../state/url";

interface Props {
  curve: MemoryPoint[];
  extent: Range;
  onSelect: (range: Range) => void;
}

const GRID = { left: 72, right: 12, top: 28, bottom: 24 };
const MIN_DRAG_PIXELS = 4;
const LINES = [
  { field: "allocated_bytes", name: t("Allocated"), color: HUE.blue },
  { field: "reserved_bytes", name: t("Reserved"), color: HUE.orange },
] as const;

export function MemoryCurve({ curve, extent: [start, end], onSelect }: Props) {
  const unit = useUnit();
  const option = useMemo(() => optionFor(curve, [start, end], unit), [curve, start, end, unit]);
  const [drag, setDrag] = useState<{ from: number; to: number } | null>(null);

  const plotWidth = (event: PointerEvent) => event.currentTarget.clientWidth - GRID.left - GRID.right;
  const xOf = (event: PointerEvent) =>
    clamp(event.clientX - event.currentTarget.getBoundingClientRect().left - GRID.left, 0, plotWidth(event));
  const [left, right] = drag ? [Math.min(drag.from, drag.to), Math.max(drag.from, drag.to)] : [0, 0];
  const isDragging = right - left >= MIN_DRAG_PIXELS;

  return (
    <div
      className="brushable"
      onPointerDown={(event) => setDrag(event.button === 0 ? { from: xOf(event), to: xOf(event) } : null)}
      onPointerMove={(event) => {
        if (drag) setDrag(event.buttons ? { ...drag, to: xOf(event) } : null);
        if (isDragging) event.currentTarget.setPointerCapture(event.pointerId); // not before, or the legend gets no clicks
      }}
      onPointerUp={(event) => {
        const timeAt = (x: number) => Number((start + ((end - start) * x) / plotWidth(event)).toFixed(3));
        if (isDragging) onSelect([timeAt(left), timeAt(right)]);
        setDrag(null);
      }}
    >
      <Chart label={t("Memory over time")} height={240} option={option} />
      {isDragging && (
        <div
          className="brush"
          style={{ top: GRID.top, bottom: GRID.bottom, left: GRID.left + left, width: right - left }}
        />
      )}
    </div>
  );
}

function optionFor(points: MemoryPoint[], [start, end]: Range, unit: Unit): EChartsOption {
  // What is held after the last event stays held.
  const curve = [...points, ...points.slice(-1).map((point) => ({ ...point, time_us: end }))];
  const lines = LINES.filter(
    ({ field }) => field === "allocated_bytes" || curve.some((point) => point[field]),
  );
  const largest = maxOf(
    curve.map((point) => Math.max(Math.abs(point.allocated_bytes), point.reserved_bytes ?? 0)),
  );
  const { scale, name: scaleName } = binaryUnit(largest);
  return {
    grid: { ...GRID, outerBoundsMode: "none" },
    legend: {},
    xAxis: {
      min: inUnit(start, unit),
      max: inUnit(end, unit),
      splitLine: { show: false },
      axisLabel: {
        formatter: (value: number) => `${tick(value)} ${UNIT_LABEL[unit]}`,
        showMinLabel: false,
        showMaxLabel: false,
      },
    },
    yAxis: {
      axisLine: { show: false },
      axisLabel: { formatter: (value: number) => `${tick(value)} ${scaleName}` },
    },
    tooltip: tooltip("axis", (index) => {
      const point = curve[index];
      return (
        point && {
          title: timeWithUnit(point.time_us, unit),
          lines: lines.map(({ field, name, color }) => ({
            label: name,
            color,
            value: bytes(point[field] ?? 0),
          })),
        }
      );
    }),
    series: lines.map(({ field, name, color }): LineSeriesOption => ({
      type: "line",
      name,
      color,
      step: "end",
      showSymbol: false,
      lineStyle: { width: 1.5 },
      areaStyle: field === "allocated_bytes" ? { opacity: 0.14 } : undefined,
      emphasis: { disabled: true },
      data: curve.map((point) => [inUnit(point.time_us, unit), (point[field] ?? 0) / scale]),
    })),
  };
}
