import { Select } from "antd";
import { useMemo } from "react";

import { useApi } from "../api/client";
import type { ModuleRow, Outline } from "../api/schema";
import { type Box, Icicle } from "../charts/Icicle";
import { count, timeWithUnit } from "../format";
import { t } from "../i18n";
import { Choice } from "../parts/Choice";
import { Loaded } from "../parts/Loaded";
import { Panel } from "../parts/Panel";
import type { ViewProps } from "../parts/viewProps";
import { showEvents, showStretch } from "../state/navigation";
import { type Unit, useUnit } from "../state/preferences";
import { setParams, useIndex, useParam } from "../state/url";
import type { Parents } from "../table/arrange";
import { columnsOf } from "../table/columns";
import { DataTable } from "../table/DataTable";
import { operatorSort } from "./operatorColumns";

const { field, derived } = columnsOf<ModuleRow>();
const COLUMNS = [
  field("name", t("Module"), "text", { width: 300 }),
  derived("path", t("Path"), "text", (row) => row.path.join(" / "), { hidden: true }),
  field("occurrences", t("Occurrences"), "count"),
  field("operators", t("Operators"), "count"),
  field("host_total_us", t("Host total"), "time", { bar: true }),
  field("host_self_us", t("Host self"), "time"),
  field("device_total_us", t("Device total"), "time", { bar: true }),
  field("device_self_us", t("Device self"), "time"),
  field("backward_host_us", t("Backward, host"), "time"),
  field("backward_device_us", t("Backward, device"), "time"),
];

export function Modules({ trace, summary }: ViewProps) {
  const outline = useApi("/api/outline", trace);
  return (
    <Loaded answer={useApi("/api/modules", trace)}>
      {(rows) => (
        <>
          <Tree trace={trace} summary={summary} rows={rows} />
          <Loaded answer={outline}>{(found) => found.stages.length > 0 && <Stages outline={found} />}</Loaded>
        </>
      )}
    </Loaded>
  );
}

function Tree({ trace, summary, rows }: ViewProps & { rows: ModuleRow[] }) {
  const parents = useMemo((): Parents => {
    const indexOf = new Map(rows.map((row, index) => [JSON.stringify(row.path), index]));
    return rows.map((row) => indexOf.get(JSON.stringify(row.path.slice(0, -1))) ?? null);
  }, [rows]);
  const isFlat = useParam("modules.as") === "list";
  const columns = useMemo(() => {
    const hasBackward = rows.some((row) => row.backward_host_us > 0);
    return COLUMNS.filter(
      ({ key }) =>
        (hasBackward || !key.includes("backward")) && (summary.has_device_work || !key.includes("device")),
    ).map((column) => (column.key === "path" ? { ...column, hidden: !isFlat } : column));
  }, [rows, summary, isFlat]);
  return (
    <>
      <Flame rows={rows} parents={parents} />
      <DataTable
        id="modules"
        title={t("Modules")}
        rows={rows}
        columns={columns}
        parents={isFlat ? undefined : parents}
        sort={isFlat ? operatorSort(summary) : undefined}
        controls={
          <Choice
            label={t("Modules")}
            labels={{ tree: t("Tree"), list: t("Flat list") }}
            value={isFlat ? "list" : "tree"}
            onChange={(value) => setParams({ "modules.as": value, "modules.page": null })}
          />
        }
        onLocate={(_, row) => showEvents(trace, { table: "modules", row })}
      />
    </>
  );
}

function Flame({ rows, parents }: { rows: ModuleRow[]; parents: Parents }) {
  const unit = useUnit();
  const wanted = useIndex("flame.root");
  const root = wanted !== null && wanted < rows.length ? wanted : null;
  const { boxes, indices, isOnDevice } = useMemo(
    () => flameOf(rows, parents, root, unit),
    [rows, parents, root, unit],
  );
  const hasChildren = new Set(parents);
  const roots = [
    { value: -1, label: t("All modules") },
    ...rows.flatMap((row, value) =>
      hasChildren.has(value) || parents[value] === null || value === root
        ? [{ value, label: row.path.join(" / ") }]
        : [],
    ),
  ];
  const choose = (index: number | null | undefined) =>
    setParams({ "flame.root": index === -1 ? null : (index ?? null) });
  const controls = (
    <>
      <Select
        className="picker"
        aria-label={t("Module")}
        showSearch={{ optionFilterProp: "label" }}
        popupMatchSelectWidth={520}
        options={roots}
        value={root ?? -1}
        onChange={choose}
      />
      <span className="muted">
        {isOnDevice
          ? t("Device time of one call. Click to zoom.")
          : t("Host time of one call. Click to zoom.")}
      </span>
    </>
  );
  return (
    <Panel title={t("Flame graph")} controls={controls}>
      <Icicle
        label={t("Flame graph")}
        boxes={boxes}
        onClick={(box) => choose(indices[box] === root ? parents[root] : indices[box])}
      />
    </Panel>
  );
}

/** Each module's time in one call of its outermost module, so that children fit inside their parent. */
function flameOf(rows: ModuleRow[], parents: Parents, root: number | null, unit: Unit) {
  const isOutermost = (index: number) => (root === null ? parents[index] === null : index === root);
  const isOnDevice = rows.some((row, index) => isOutermost(index) && row.device_total_us > 0);
  const placed = new Map<number | null | undefined, { depth: number; calls: number; nextUs: number }>();
  const top = { depth: -1, calls: 0, nextUs: 0 };
  const [boxes, indices]: [Box[], number[]] = [[], []];
  rows.forEach((row, index) => {
    const parent = isOutermost(index) ? top : placed.get(parents[index]);
    if (!parent) return;
    const calls = parent.calls || Math.max(1, row.occurrences);
    const widthUs = (isOnDevice ? row.device_total_us : row.host_total_us) / calls;
    const lines = [
      { label: t("Device time"), value: timeWithUnit(row.device_total_us / calls, unit) },
      { label: t("Host time"), value: timeWithUnit(row.host_total_us / calls, unit) },
      { label: t("Calls"), value: count(row.occurrences / calls) },
    ];
    boxes.push({ title: row.name, lines, depth: parent.depth + 1, startUs: parent.nextUs, widthUs });
    indices.push(index);
    placed.set(index, { depth: parent.depth + 1, calls, nextUs: parent.nextUs });
    parent.nextUs += widthUs;
  });
  return { boxes, indices, isOnDevice };
}

function Stages({ outline: { stages, is_complete } }: { outline: Outline }) {
  const unit = useUnit();
  const boxes = stages.map(({ name, depth, start_us, host_us, device_us }) => ({
    title: name,
    depth,
    startUs: start_us,
    widthUs: host_us,
    lines: [
      { label: t("Host time"), value: timeWithUnit(host_us, unit) },
      { label: t("Device time"), value: timeWithUnit(device_us, unit) },
    ],
  }));
  const showBox = (box?: Box) => {
    if (box) showStretch(box.startUs, box.startUs + box.widthUs);
  };
  const note = is_complete
    ? t("Click one to see it on the timeline.")
    : t("The {count} longest. Click one to see it on the timeline.", { count: count(stages.length) });
  return (
    <Panel title={t("Stages of the main thread")} controls={<span className="muted">{note}</span>}>
      <Icicle
        label={t("Stages of the main thread")}
        boxes={boxes}
        zoomable
        onClick={(index) => showBox(boxes[index])}
      />
    </Panel>
  );
}
