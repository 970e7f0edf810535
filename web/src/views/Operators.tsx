import { Alert } from "antd";
import { useMemo } from "react";

import { useApi } from "../api/client";
import type { AnnotationRow, OperatorRow } from "../api/schema";
import { Pie, Shares, TopPicker, topSlices, useTop } from "../charts/Pie";
import { percent, sum } from "../format";
import { t } from "../i18n";
import { serverText } from "../i18n/server";
import { Choice } from "../parts/Choice";
import { Loaded } from "../parts/Loaded";
import { Missing } from "../parts/Missing";
import { kindName } from "../parts/names";
import { Opener } from "../parts/Opener";
import { Panel } from "../parts/Panel";
import type { ViewProps } from "../parts/viewProps";
import { showEvents } from "../state/navigation";
import { setParams, useChoice, useIndex } from "../state/url";
import { columnsOf } from "../table/columns";
import { DataTable } from "../table/DataTable";
import { CallStacks } from "./CallStacks";
import { operatorFigures, operatorSort } from "./operatorColumns";

const GROUPINGS = { name: t("By name"), shape: t("By name and input shape") };

const operator = columnsOf<OperatorRow>();
const NAME_COLUMNS = [
  operator.field("name", t("Name"), "text", {
    show: (row, index) => <Opener table="operators" row={index} hint={t("Call stacks")} text={row.name} />,
  }),
  operator.field("input_shape", t("Input shape"), "text"),
];

const range = columnsOf<AnnotationRow>();
const RANGE_COLUMNS = [
  range.field("name", t("Name"), "text"),
  range.derived("kind", t("Kind"), "text", (row) => kindName(row.kind)),
  range.field("calls", t("Calls"), "count"),
  range.field("host_total_us", t("Host total"), "time", { bar: true }),
  range.field("host_self_us", t("Host self"), "time"),
  range.field("host_median_us", t("Median"), "time"),
  range.field("host_max_us", t("Max"), "time"),
  range.field("device_total_us", t("Device total"), "time"),
];

export function Operators({ trace, summary }: ViewProps) {
  const by = useChoice("operators.by", ["name", "shape"], "name");
  const opened = useIndex("operators.open");
  const operators = useApi("/api/operators", { ...trace, by }, { keep: true });
  const annotations = useApi("/api/annotations", trace);
  const columns = useMemo(
    () => [...NAME_COLUMNS, ...operatorFigures(summary, by === "shape")],
    [summary, by],
  );
  const grouping = (
    <Choice
      label={t("Group by")}
      labels={GROUPINGS}
      value={by}
      onChange={(value) =>
        setParams({ "operators.by": value, "operators.page": null, "operators.row": null })
      }
    />
  );
  return (
    <Loaded answer={operators}>
      {(rows) => (
        <>
          {summary.percent_without_operator >= 1 && (
            <Alert
              type="info"
              showIcon
              title={t(
                "{share} of the device time has no operator, as with a graph's replay or work queued before the trace began. The Kernel view has every kernel.",
                { share: percent(summary.percent_without_operator) },
              )}
              description={
                summary.percent_in_unmatched_graphs >= 1 &&
                !trace.capture &&
                t("For replayed graphs, profile their capture too, and choose it as Graph capture above.")
              }
            />
          )}
          {summary.graph_notes.length > 0 && (
            <Alert
              type="info"
              showIcon
              title={
                <ul className="notes">
                  {summary.graph_notes.map((note) => (
                    <li key={note}>{serverText(note)}</li>
                  ))}
                </ul>
              }
            />
          )}
          <div className="halves">
            {summary.has_device_work && <TimePie side="device" rows={rows} />}
            <TimePie side="host" rows={rows} />
          </div>
          {by === "shape" && summary.missing.includes("shapes") ? (
            <Panel title={t("Operators")} controls={grouping}>
              <Missing content="shapes" isTinyinfer={summary.is_tinyinfer} />
            </Panel>
          ) : (
            <DataTable
              id="operators"
              title={t("Operators")}
              controls={grouping}
              rows={rows}
              columns={columns}
              sort={operatorSort(summary)}
              onLocate={(_, row) => showEvents(trace, { table: `operators:${by}`, row })}
            />
          )}
          <Loaded answer={annotations}>
            {(ranges) =>
              ranges.length > 0 && (
                <DataTable
                  id="annotations"
                  title={t("Named ranges")}
                  rows={ranges}
                  columns={RANGE_COLUMNS}
                  sort="-host_total_us"
                  pageSize="10"
                  onLocate={(_, row) => showEvents(trace, { table: "annotations", row })}
                />
              )
            }
          </Loaded>
          <CallStacks trace={trace} summary={summary} operator={rows[opened ?? -1]} />
        </>
      )}
    </Loaded>
  );
}

function TimePie({ side, rows }: { side: "device" | "host"; rows: OperatorRow[] }) {
  const scope = useChoice(`pie.${side}`, ["self", "total"], "self");
  const title = side === "device" ? t("Device time") : t("Host time");
  const all = rows.map((row) => ({
    name: `${row.name} ${row.input_shape ?? ""}`.trim(),
    us: row[`${side}_${scope}_us`],
  }));
  const top = useTop();
  const slices = topSlices(all, top);
  const controls = (
    <div className="row toolbar">
      <Choice
        label={title}
        labels={{ self: t("Self"), total: t("Total") }}
        value={scope}
        onChange={(value) => setParams({ [`pie.${side}`]: value })}
      />
      <TopPicker />
    </div>
  );
  return (
    <Panel title={title} controls={controls}>
      {scope === "self" ? (
        <Pie label={title} slices={slices} />
      ) : (
        <Shares
          label={title}
          slices={slices.slice(0, top)}
          whole={sum(rows.map((row) => row[`${side}_self_us`]))}
        />
      )}
    </Panel>
  );
}
