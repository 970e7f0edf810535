import type { LineSeriesOption, ScatterSeriesOption } from "echarts";

import { useApi } from "../api/client";
import type { Ceilings, RooflineRow } from "../api/schema";
import { Chart } from "../charts/Chart";
import { tooltip } from "../charts/tooltip";
import { HUE, useColors } from "../colors";
import { distinct, metric, maxOf, percent, tick } from "../format";
import { t } from "../i18n";
import { Loaded } from "../parts/Loaded";
import { Panel } from "../parts/Panel";
import type { ViewProps } from "../parts/viewProps";
import { showEvents } from "../state/navigation";
import { useUnit } from "../state/preferences";
import { setParams } from "../state/url";
import { columnsOf, heading, shown } from "../table/columns";
import { DataTable } from "../table/DataTable";
import { CeilingFields, useGivenCeilings } from "./CeilingFields";

interface Dot {
  row: RooflineRow;
  x: number;
  y: number;
}

interface Extent {
  min: number;
  max: number;
}

const BOUNDS = {
  memory: { name: t("Memory"), color: HUE.orange },
  compute: { name: t("Arithmetic"), color: HUE.blue },
};

const { field, derived } = columnsOf<RooflineRow>();
const COLUMNS = [
  field("name", t("Name"), "text"),
  derived("nodes", t("Source nodes"), "text", (row) => row.nodes.join(", ") || null),
  field("detail", t("Variant or shapes"), "text"),
  field("calls", t("Calls"), "count"),
  field("total_us", t("Total"), "time", { bar: true }),
  derived("flops", t("Work per call"), "metric", (row) => row.flops / row.calls, { unit: "FLOP" }),
  derived("bytes", t("Traffic per call"), "bytes", (row) => row.bytes / row.calls),
  field("flops_per_byte", t("FLOPs per byte"), "number"),
  field("flops_per_second", t("Arithmetic rate"), "metric", { unit: "FLOP/s" }),
  field("bytes_per_second", t("Bandwidth"), "metric", { unit: "B/s" }),
  derived("bound", t("Bound by"), "text", (row) => row.bound && BOUNDS[row.bound].name),
  field("percent_of_ceiling", t("Of the ceiling"), "percent"),
];
// A laptop has no room for both the nodes and the variant.
const OWN_COLUMNS = COLUMNS.map((column) => ({ ...column, hidden: column.key === "detail" }));

export function Roofline({ trace, summary }: ViewProps) {
  const given = useGivenCeilings();
  const [ceilings, is_tinyinfer] = [given ?? summary.ceilings, summary.is_tinyinfer];
  const query = { ...trace, peak_flops: given?.flops_per_second, peak_bandwidth: given?.bytes_per_second };
  const roofs = useApi("/api/roofs", trace).data;
  const note = ceilings
    ? t("Ceilings: {bandwidth} and {arithmetic}", {
        bandwidth: metric(ceilings.bytes_per_second, "B/s"),
        arithmetic: metric(ceilings.flops_per_second, "FLOP/s"),
      })
    : is_tinyinfer
      ? t("This trace does not state the device's ceilings")
      : roofs && Object.keys(roofs.stated).length === 0
        ? t("This card's ceilings are not known")
        : t("Ceilings are the maker's for each element type");
  return (
    <Loaded answer={useApi("/api/roofline", query, { keep: true })}>
      {(rows) => (
        <>
          <Panel
            title={t("Roofline")}
            controls={
              <>
                {" "}
                <span className="muted">
                  {note} · {t("A larger dot took more time")}
                  {roofs &&
                    ` · ${t("Covers {share} of the kernel time", { share: percent(roofs.percent_covered) })}`}
                </span>
                <CeilingFields />
              </>
            }
          >
            <Plot rows={rows} ceilings={ceilings ? { "": ceilings } : (roofs?.stated ?? {})} />
          </Panel>
          <DataTable
            id="roofline"
            title={t("Work")}
            rows={rows}
            columns={is_tinyinfer ? OWN_COLUMNS : COLUMNS}
            sort="-total_us"
            onLocate={(_, row) => showEvents(trace, { table: "roofline", row })}
          />
        </>
      )}
    </Loaded>
  );
}

function Plot({ rows, ceilings }: { rows: RooflineRow[]; ceilings: Record<string, Ceilings> }) {
  const unit = useUnit();
  const { muted, surface } = useColors();
  // Work that only moves data has no place on logarithmic axes. The table has it.
  const dots = rows.flatMap((row, index) =>
    row.flops_per_byte ? [{ row, index, x: row.flops_per_byte, y: row.flops_per_second }] : [],
  );
  const ridgeOf = (roof: Ceilings) => roof.flops_per_second / roof.bytes_per_second;
  const across = decadesAround([...dots.map(({ x }) => x), ...Object.values(ceilings).map(ridgeOf)]);
  const roofs = Object.entries(ceilings).map(([name, roof]) => ({
    name,
    corners: [across.min, ridgeOf(roof), across.max].map((x) => ({
      x,
      y: Math.min(roof.flops_per_second, x * roof.bytes_per_second),
    })),
  }));
  const upward = decadesAround([...dots, ...roofs.flatMap(({ corners }) => corners)].map(({ y }) => y));
  const longest = maxOf(rows.map((row) => row.total_us));
  const roofLines = roofs.map(({ name, corners }): LineSeriesOption => ({
    type: "line",
    silent: true,
    symbol: "none",
    color: muted,
    lineStyle: { width: 1.5 },
    endLabel: { show: name !== "", formatter: name, color: muted, fontSize: 11 },
    data: corners.map(({ x, y }) => [x, y]),
  }));
  const labels = labelsOf(dots, across, upward);
  // Each series has a place for every dot, so that an index means the same in all.
  const scatter = (bound: RooflineRow["bound"]): ScatterSeriesOption => ({
    type: "scatter",
    name: bound ? `${t("Bound by")}: ${BOUNDS[bound].name}` : undefined,
    color: BOUNDS[bound ?? "compute"].color,
    itemStyle: { opacity: 0.8, borderColor: surface, borderWidth: 1 },
    label: {
      show: true,
      position: "bottom",
      color: muted,
      fontSize: 11,
      formatter: ({ dataIndex }) => labels.get(dataIndex) ?? "",
    },
    data: dots.map(({ row, x, y }) => ({
      value: row.bound === bound ? [x, y] : [],
      symbolSize: 7 + 25 * Math.sqrt(row.total_us / longest),
    })),
  });

  return (
    <Chart
      label={t("Roofline")}
      height={330}
      onClick={(dot) => setParams({ "roofline.row": dots[dot]?.index ?? null, "roofline.page": null })}
      option={{
        grid: { left: 4, right: roofs.length > 1 ? 80 : 20, top: 28, bottom: 30 },
        legend: {},
        xAxis: {
          type: "log",
          ...across,
          name: t("FLOPs per byte"),
          nameLocation: "middle",
          nameGap: 28,
          axisLabel: { formatter: tick },
          axisLine: { onZero: false },
        },
        yAxis: {
          type: "log",
          ...upward,
          axisLabel: { formatter: (rate: number) => metric(rate, "FLOP/s").replace(/\.0+ /, " ") },
          axisLine: { onZero: false },
        },
        tooltip: tooltip("item", (dot) => {
          const row = dots[dot]?.row;
          const known = COLUMNS.slice(1).filter((column) => row && column.value(row) !== null);
          return (
            row && {
              title: row.name,
              lines: known.map((column) => ({
                label: heading(column, unit),
                value: shown(column, column.value(row), unit),
              })),
            }
          );
        }),
        series: [
          ...distinct(rows.map((row) => row.bound))
            .sort()
            .map(scatter),
          ...roofLines,
        ],
      }}
    />
  );
}

/** The names of the dots that took longest, where no other name is near. Dots come longest first. */
function labelsOf(dots: Dot[], across: Extent, upward: Extent): Map<number, string> {
  const apart = (a: number, b: number, { min, max }: Extent) =>
    Math.abs(Math.log(a / b)) / Math.log(max / min);
  const named = new Map<number, Dot>();
  dots.forEach((dot, index) => {
    const isNear = (other: Dot) =>
      apart(dot.x, other.x, across) < 0.14 && apart(dot.y, other.y, upward) < 0.14;
    if (![...named.values()].some(isNear)) named.set(index, dot);
  });
  return new Map([...named].map(([index, { row }]) => [index, row.name]));
}

function decadesAround(values: number[]): Extent {
  const powers = (values.length ? values : [1]).map(Math.log10).sort((a, b) => a - b);
  return { min: 10 ** Math.floor((powers[0] ?? 0) - 0.1), max: 10 ** Math.ceil((powers.at(-1) ?? 0) + 0.1) };
}
