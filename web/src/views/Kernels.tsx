import { useMemo } from "react";

import { useApi } from "../api/client";
import type { KernelRow, Summary } from "../api/schema";
import { Pie, TopPicker, topSlices, useTop } from "../charts/Pie";
import { HUE } from "../colors";
import { sum } from "../format";
import { t } from "../i18n";
import { Choice } from "../parts/Choice";
import { KernelName } from "../parts/KernelName";
import { Loaded } from "../parts/Loaded";
import { Opener } from "../parts/Opener";
import { Panel } from "../parts/Panel";
import type { ViewProps } from "../parts/viewProps";
import { showEvents } from "../state/navigation";
import { setParams, useChoice, useIndex } from "../state/url";
import { columnsOf } from "../table/columns";
import { DataTable } from "../table/DataTable";
import { KernelDetails } from "./KernelDetails";

const GROUPINGS = { name: t("By name"), short_name: t("By short name"), launch: t("By operator and launch") };

const { field, derived } = columnsOf<KernelRow>();

const coresName = ({ is_tinyinfer }: Summary) => (is_tinyinfer ? t("Matrix units") : t("Tensor cores"));

function columnsFor(summary: Summary, isByLaunch: boolean) {
  const [rare, ofLaunch] = [{ hidden: true }, { hidden: isByLaunch }];
  const ofPytorch = { hidden: summary.is_tinyinfer };
  return [
    field("short_name", t("Name"), "text", {
      show: (row, index) => (
        <KernelName name={row.name} instance={row.instance}>
          <Opener
            table="kernels"
            row={index}
            hint={row.name === row.short_name ? t("Details") : row.name}
            text={row.short_name}
          />
        </KernelName>
      ),
    }),
    field("name", t("Full name"), "text", rare),
    derived("nodes", t("Source nodes"), "text", (row) => row.launch?.nodes.join(", ") ?? null),
    field("operator", t("Operator"), "text", { ...ofPytorch, uncut: true }),
    derived("variant", t("Variant"), "text", (row) => row.launch?.variant ?? null),
    field("calls", t("Calls"), "count"),
    field("total_us", t("Total"), "time", { bar: true }),
    field("percent", t("Share"), "percent"),
    field("mean_us", t("Mean"), "time"),
    field("median_us", t("Median"), "time", rare),
    field("p95_us", t("95th percentile"), "time", rare),
    field("std_dev_us", t("Standard deviation"), "time", rare),
    field("min_us", t("Min"), "time", ofLaunch),
    field("max_us", t("Max"), "time", ofLaunch),
    derived("grid", t("Grid"), "text", (row) => row.launch?.grid ?? null),
    derived("block", t("Block"), "text", (row) => row.launch?.block ?? null),
    derived(
      "registers",
      t("Registers per thread"),
      "count",
      (row) => row.launch?.registers_per_thread ?? null,
    ),
    derived("shared_memory", t("Shared memory"), "bytes", (row) => row.launch?.shared_memory_bytes ?? null),
    field("tensor_cores_used", coresName(summary), "flag"),
    field("operator_eligible", t("Operator eligible"), "flag", ofPytorch),
    field("mean_blocks_per_sm", t("Mean blocks per SM"), "number"),
    field("mean_occupancy_percent", t("Mean est. occupancy"), "percent"),
  ];
}

export function Kernels({ trace, summary }: ViewProps) {
  const by = useChoice(
    "kernels.by",
    ["name", "short_name", "launch"],
    summary.is_tinyinfer ? "launch" : "name",
  );
  const opened = useIndex("kernels.open");
  const top = useTop();
  const kernels = useApi("/api/kernels", { ...trace, by }, { keep: true });
  const columns = useMemo(() => columnsFor(summary, by === "launch"), [summary, by]);
  return (
    <Loaded answer={kernels}>
      {(rows) => {
        const onCores = sum(rows.map((row) => row.tensor_cores_us));
        const unknown = sum(rows.map((row) => (row.tensor_cores_used === null ? row.total_us : 0)));
        const cores = [
          { name: t("Used"), us: onCores, color: HUE.teal },
          {
            name: t("Not used"),
            us: Math.max(0, sum(rows.map((row) => row.total_us)) - onCores - unknown),
            color: HUE.grey,
          },
          { name: t("Not known"), us: unknown, color: HUE.sky },
        ];
        return (
          <>
            <div className="halves wide-left">
              <Panel
                title={t("Kernel time")}
                controls={
                  <div className="toolbar">
                    <TopPicker />
                  </div>
                }
              >
                <Pie
                  label={t("Kernel time")}
                  slices={topSlices(
                    rows.map((row) => ({ name: sliceName(row), us: row.total_us })),
                    top,
                  )}
                />
              </Panel>
              <Panel title={coresName(summary)}>
                <Pie label={coresName(summary)} slices={cores} />
              </Panel>
            </div>
            <DataTable
              id="kernels"
              title={t("Kernels")}
              rows={rows}
              columns={columns}
              sort="-total_us"
              onLocate={(_, row) => showEvents(trace, { table: `kernels:${by}`, row })}
              controls={
                <Choice
                  label={t("Group by")}
                  labels={GROUPINGS}
                  value={by}
                  onChange={(value) =>
                    setParams({ "kernels.by": value, "kernels.page": null, "kernels.row": null })
                  }
                />
              }
            />
            <KernelDetails trace={trace} kernel={rows[opened ?? -1]} />
          </>
        );
      }}
    </Loaded>
  );
}

function sliceName({ short_name, instance, launch, operator }: KernelRow): string {
  return [short_name, instance, launch?.nodes[0] ?? operator].filter(Boolean).join(" · ");
}
