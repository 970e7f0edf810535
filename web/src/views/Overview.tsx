import { useApi, useRuns } from "../api/client";
import type { GapRow, GpuSummary, IdleRow, OutOfMemory, Overview as Answer, StepRow } from "../api/schema";
import { Pie } from "../charts/Pie";
import { StackedBars } from "../charts/StackedBars";
import { bytes, fixed, percent, timeWithUnit } from "../format";
import { t } from "../i18n";
import { Loaded } from "../parts/Loaded";
import { PARTS } from "../parts/names";
import { Figures, Panel } from "../parts/Panel";
import type { ViewProps } from "../parts/viewProps";
import { showEvents, showStretch } from "../state/navigation";
import { useUnit } from "../state/preferences";
import { columnsOf } from "../table/columns";
import { DataTable } from "../table/DataTable";
import { Findings } from "./Findings";

const IDLE_CAUSES: Record<IdleRow["cause"], string> = {
  copy: t("A copy or memset is under way"),
  queued: t("The next kernel is queued"),
  dataloader: t("The host is fetching a batch"),
  sync: t("The host waited for the device"),
  launch: t("The next kernel is not launched yet"),
  unknown: t("Unknown: the trace has no launches"),
};

const step = columnsOf<StepRow>();
const STEP_COLUMNS = [
  step.field("name", t("Step"), "text"),
  step.field("total_us", t("Total"), "time", { bar: true }),
  ...PARTS.map(({ key, name }) => step.derived(key, name, "time", (row) => row.parts_us[key])),
];

const idle = columnsOf<IdleRow>();
const IDLE_COLUMNS = [
  idle.derived("cause", t("Cause"), "text", (row) => IDLE_CAUSES[row.cause]),
  idle.field("device", t("GPU"), "count"),
  idle.field("total_us", t("Total"), "time", { bar: true }),
  idle.field("percent", t("Share of time"), "percent"),
  idle.field("gaps", t("Gaps"), "count"),
  idle.field("longest_us", t("Longest"), "time"),
];

const gap = columnsOf<GapRow>();
const GAP_COLUMNS = [
  gap.derived("where", t("The host was in"), "text", (row) => row.where || null, { width: 440 }),
  gap.derived("cause", t("Cause"), "text", (row) => IDLE_CAUSES[row.cause], { uncut: true }),
  gap.field("step", t("Step"), "text"),
  gap.field("device", t("GPU"), "count"),
  gap.field("start_us", t("Start"), "time"),
  gap.field("duration_us", t("Duration"), "time", { bar: true }),
];

const failure = columnsOf<OutOfMemory>();
const FAILURE_COLUMNS = [
  failure.field("operator", t("Operator"), "text"),
  failure.field("device", t("Device"), "text"),
  failure.field("time_us", t("Time"), "time"),
  failure.field("requested_bytes", t("Requested"), "bytes"),
  failure.field("allocated_bytes", t("Allocated"), "bytes"),
  failure.field("reserved_bytes", t("Reserved"), "bytes"),
];

const showStep = (row?: StepRow) => {
  if (row) showStretch(row.start_us, row.start_us + row.total_us);
};

export function Overview({ trace, summary }: ViewProps) {
  const gaps = useApi("/api/gaps", trace);
  const workers = useRuns().data?.traces.filter(({ run, span }) => run === trace.run && span === trace.span);
  return (
    <Loaded answer={useApi("/api/overview", trace)}>
      {(overview) => (
        <>
          <Findings trace={trace} overview={overview} />
          <div className="halves">
            <Configuration overview={overview} workers={workers?.length} events={summary.events} />
            {overview.gpus.map((gpu) => (
              <Gpu key={gpu.id} gpu={gpu} isTinyinfer={summary.is_tinyinfer} />
            ))}
          </div>
          {overview.out_of_memory.length > 0 && (
            <DataTable
              id="failures"
              title={t("Failed allocations")}
              rows={overview.out_of_memory}
              columns={FAILURE_COLUMNS}
              pageSize="10"
            />
          )}
          <div className="halves">
            <Panel title={t("The mean step")}>
              <Pie
                label={t("The mean step")}
                slices={PARTS.map((part) => ({ ...part, us: overview.mean_step.parts_us[part.key] }))}
              />
            </Panel>
            <Panel title={t("Step by step")}>
              <StackedBars
                label={t("Step by step")}
                bars={overview.steps.map(({ name }) => t("Step {name}", { name }))}
                stacks={PARTS.map((part) => ({
                  ...part,
                  us: overview.steps.map((row) => row.parts_us[part.key]),
                }))}
                onClick={(index) => showStep(overview.steps[index])}
              />
            </Panel>
          </div>
          {overview.idle.length > 0 && (
            <DataTable
              id="idle"
              title={t("Why the GPU was idle")}
              rows={overview.idle}
              columns={IDLE_COLUMNS}
              onLocate={(_, row) => showEvents(trace, { table: "idle", row })}
            />
          )}
          <Loaded answer={gaps}>
            {(rows) =>
              rows.length > 0 && (
                <DataTable
                  id="gaps"
                  title={t("The longest gaps")}
                  rows={rows}
                  columns={GAP_COLUMNS}
                  sort="-duration_us"
                  pageSize="10"
                  onLocate={(row) => showStretch(row.start_us, row.start_us + row.duration_us)}
                />
              )
            }
          </Loaded>
          <DataTable
            id="steps"
            title={t("Steps")}
            rows={overview.steps}
            columns={STEP_COLUMNS}
            pageSize="10"
            onLocate={showStep}
            controls={
              overview.steps_left_out.length > 0 && (
                <span className="muted">
                  {t("Left out, as their device work is incomplete: {steps}", {
                    steps: overview.steps_left_out.join(", "),
                  })}
                </span>
              )
            }
          />
        </>
      )}
    </Loaded>
  );
}

function Configuration({
  overview,
  workers,
  events,
}: {
  overview: Answer;
  workers?: number;
  events: number;
}) {
  const { rank, world_size, device_type, mean_step, steps } = overview;
  const unit = useUnit();
  return (
    <Panel
      title={t("Summary")}
      controls={<span className="muted">{t("{count} events", { count: fixed(events) })}</span>}
    >
      <Figures
        figures={[
          { label: t("Mean step"), value: timeWithUnit(mean_step.total_us, unit) },
          { label: t("Steps"), value: steps.length },
          { label: t("Device"), value: device_type },
          { label: t("Workers"), value: workers },
          {
            label: t("Rank"),
            value: rank === null ? null : [rank, world_size].filter((n) => n !== null).join(" / "),
          },
        ]}
      />
    </Panel>
  );
}

function Gpu({ gpu, isTinyinfer }: { gpu: GpuSummary; isTinyinfer: boolean }) {
  const share = (value: number | null) => (value === null ? null : percent(value));
  const facts = [
    gpu.name !== `GPU ${gpu.id}` && gpu.name,
    gpu.memory_bytes && bytes(gpu.memory_bytes),
    gpu.compute_capability && t("compute capability {version}", { version: gpu.compute_capability }),
  ];
  return (
    <Panel
      title={`GPU ${gpu.id}`}
      controls={<span className="muted">{facts.filter(Boolean).join(" · ")}</span>}
    >
      <Figures
        figures={[
          {
            label: t("Utilisation"),
            value: share(gpu.utilization_percent),
            hint: t("The share of time in which a kernel runs"),
          },
          {
            label: t("Est. SM efficiency"),
            value: share(gpu.sm_efficiency_percent),
            hint: t("The running kernels' blocks per SM, up to 1, averaged over time"),
          },
          {
            label: t("Est. occupancy"),
            value: share(gpu.occupancy_percent),
            hint: t("The kernels' estimated occupancy, weighted by their time"),
          },
          {
            label: isTinyinfer ? t("Matrix units") : t("Tensor cores"),
            value: share(gpu.tensor_cores_percent),
            hint: t("Their share of the kernels' time"),
          },
          {
            label: t("Tensor cores not known"),
            value: gpu.tensor_cores_unknown_percent >= 1 ? share(gpu.tensor_cores_unknown_percent) : null,
            hint: t("The share of kernels whose names do not tell"),
          },
        ]}
      />
    </Panel>
  );
}
