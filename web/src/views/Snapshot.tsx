import { Alert, Select } from "antd";
import type { LineSeriesOption } from "echarts";
import { useMemo } from "react";

import { type TraceName, useApi } from "../api/client";
import type { FailedAllocation, SnapshotView, StackRow } from "../api/schema";
import { Chart } from "../charts/Chart";
import { tooltip } from "../charts/tooltip";
import { HUE, seriesColor } from "../colors";
import { binaryUnit, bytes, fixed, sum, tick } from "../format";
import { t } from "../i18n";
import { serverText } from "../i18n/server";
import { Frames } from "../parts/Frames";
import { Loaded } from "../parts/Loaded";
import { Figures, Panel } from "../parts/Panel";
import { setParams, useIndex } from "../state/url";
import { columnsOf } from "../table/columns";
import { DataTable } from "../table/DataTable";

type Held = StackRow & { place: string; color: string };
type Failed = FailedAllocation & { place: string };

const placeOf = (frames: string[] = []) => frames.join(" ‹ ") || t("No stack was recorded");

const held = columnsOf<Held>();
const HELD_COLUMNS = [
  held.field("place", t("Call stack"), "text", {
    width: 640,
    show: ({ place, color }, index) => (
      <div className="banded">
        <i className="swatch" style={{ background: color }} />
        <button className="link" onClick={() => setParams({ "peak.row": index })}>
          {place}
        </button>
      </div>
    ),
  }),
  held.derived("frames", t("Frames"), "text", (row) => row.frames.join("\n"), { hidden: true }),
  held.field("count", t("Allocations"), "count"),
  held.field("bytes", t("Size"), "bytes", { bar: true }),
];

const failed = columnsOf<Failed>();
const FAILURE_COLUMNS = [
  failed.field("place", t("Call stack"), "text", { width: 420 }),
  failed.field("requested_bytes", t("Requested"), "bytes"),
  failed.field("allocated_bytes", t("Allocated"), "bytes"),
  failed.field("reserved_bytes", t("Reserved"), "bytes"),
  failed.field("largest_free_block_bytes", t("Largest free block"), "bytes"),
  failed.field("device_free_bytes", t("Free on the device"), "bytes"),
];

export function Snapshot({ trace: { run, worker, span } }: { trace: TraceName }) {
  const device = useIndex("snapshot.device") ?? undefined;
  return (
    <Loaded answer={useApi("/api/snapshot", { run, worker, span, device })}>
      {(view) => <Contents view={view} />}
    </Loaded>
  );
}

function Contents({ view }: { view: SnapshotView }) {
  const { devices, summary, history, places, failure_places } = view;
  const rows = useMemo(
    () =>
      summary.at_peak.map((row, index) => ({
        ...row,
        place: placeOf(places[index]),
        color: index < history.by_stack.length ? seriesColor(index) : HUE.grey,
      })),
    [summary, history, places],
  );
  const failures = summary.out_of_memory.map((row, index) => ({
    ...row,
    place: placeOf(failure_places[index]),
  }));
  const picker = (
    <Select
      aria-label={t("Device")}
      popupMatchSelectWidth={false}
      options={devices.map((value) => ({ value, label: `GPU${value}` }))}
      value={summary.device}
      onChange={(value) => setParams({ "snapshot.device": value, "peak.row": null, "peak.page": null })}
    />
  );
  return (
    <>
      {summary.notes.map((note) => (
        <Alert key={note} type="info" showIcon title={serverText(note)} />
      ))}
      <Panel title={t("Memory over time")} controls={picker}>
        <Figures
          figures={[
            { label: t("Peak allocated"), value: bytes(summary.peak_bytes) },
            {
              label: t("Reserved then"),
              value: summary.reserved_at_peak_bytes && bytes(summary.reserved_at_peak_bytes),
            },
            {
              label: t("Peak reserved"),
              value: summary.peak_reserved_bytes && bytes(summary.peak_reserved_bytes),
            },
          ]}
        />
        {history.entries.length > 1 && <History view={view} rows={rows} />}
      </Panel>
      {failures.length > 0 && (
        <DataTable
          id="failures"
          title={t("Failed allocations")}
          rows={failures}
          columns={FAILURE_COLUMNS}
          pageSize="10"
        />
      )}
      <DataTable
        id="peak"
        title={t("What is alive at the peak")}
        rows={rows}
        columns={HELD_COLUMNS}
        sort="-bytes"
        pageSize="10"
        details={({ frames }) =>
          frames.length > 0 && (
            <Panel title={t("Frames")}>
              <Frames frames={frames} />
            </Panel>
          )
        }
      />
    </>
  );
}

/** A band for each of the largest stacks at the peak, and one for the rest. */
function History({ view: { summary, history }, rows }: { view: SnapshotView; rows: Held[] }) {
  const { entries, allocated_bytes, by_stack } = history;
  const rest = allocated_bytes.map((total, point) => total - sum(by_stack.map((band) => band[point] ?? 0)));
  const bands = [
    ...by_stack.map((sizes, index) => ({ sizes, name: rows[index]?.place ?? "", color: seriesColor(index) })),
    { sizes: rest, name: t("Other"), color: HUE.grey },
  ];
  const { scale, name: scaleName } = binaryUnit(summary.peak_bytes);
  return (
    <Chart
      label={t("Memory over time")}
      height={280}
      option={{
        grid: { left: 4, right: 12, top: 16, bottom: 24 },
        xAxis: {
          max: "dataMax",
          name: t("Events of the allocator"),
          nameLocation: "middle",
          nameGap: 26,
          splitLine: { show: false },
          axisLabel: { showMaxLabel: false },
        },
        yAxis: {
          axisLine: { show: false },
          axisLabel: { formatter: (value: number) => `${tick(value)} ${scaleName}` },
        },
        tooltip: tooltip("axis", (point) => ({
          title: `${fixed(entries[point] ?? 0)} · ${bytes(allocated_bytes[point] ?? 0)}`,
          lines: bands
            .filter(({ sizes }) => sizes[point])
            .map(({ name, color, sizes }) => ({
              label: name.split(" ‹ ")[0] ?? "",
              color,
              value: bytes(sizes[point] ?? 0),
            })),
        })),
        series: bands.map(({ sizes, color }): LineSeriesOption => ({
          type: "line",
          stack: "all",
          stackStrategy: "all",
          color,
          step: "end",
          symbol: "none",
          lineStyle: { width: 0 },
          areaStyle: { opacity: 0.85 },
          emphasis: { disabled: true },
          data: sizes.map((size, point) => [entries[point], size / scale]),
        })),
      }}
    />
  );
}
