import { Alert, Select } from "antd";

import { type TraceName, useApi } from "../api/client";
import type { CollectiveRow, Distributed as Answer, OverlapRow, WaitRow, Worker } from "../api/schema";
import { StackedBars } from "../charts/StackedBars";
import { HUE } from "../colors";
import { distinct } from "../format";
import { type Phrase, translated, t } from "../i18n";
import { serverText } from "../i18n/server";
import { Damage } from "../parts/Damage";
import { Loaded } from "../parts/Loaded";
import { Missing } from "../parts/Missing";
import { Panel } from "../parts/Panel";
import { showEvents } from "../state/navigation";
import { setParams, useParam } from "../state/url";
import { columnsOf } from "../table/columns";
import { DataTable } from "../table/DataTable";
import { Stragglers } from "./Stragglers";

type Times = OverlapRow & Partial<WaitRow>;

const MEAN = "mean";
const NOTES: Phrase[] = [
  "Only {count} of {world} ranks are here, so some waiting may count as transfer.",
  "Telling transfer from waiting takes the traces of two or more workers.",
  "Calls of {name} with no counterpart of their group, sequence, size and time: {counts}.",
];
const OVERLAP = [
  { key: "computation_us", name: t("Computation"), color: HUE.blue },
  { key: "overlap_us", name: t("Both"), color: HUE.teal },
  { key: "communication_us", name: t("Communication"), color: HUE.violet },
  { key: "other_us", name: t("Other"), color: HUE.grey },
] as const;
const WAITS = [
  { key: "transfer_us", name: t("Data transfer"), color: HUE.violet },
  { key: "waiting_us", name: t("Synchronising"), color: HUE.orange },
  { key: "unmatched_us", name: t("Unmatched"), color: HUE.grey },
] as const;

const times = columnsOf<Times>();
const TIME_COLUMNS = [
  times.field("worker", t("Worker"), "text"),
  times.field("total_us", t("Step"), "time"),
  ...[...OVERLAP, ...WAITS].map(({ key, name }) =>
    times.derived(key, name, "time", (row) => row[key] ?? null),
  ),
];

const collective = columnsOf<CollectiveRow>();
const COLLECTIVE_COLUMNS = [
  collective.field("name", t("Name"), "text"),
  collective.field("worker", t("Worker"), "text"),
  collective.field("group", t("Process group"), "text"),
  collective.field("calls", t("Calls"), "count"),
  collective.field("total_bytes", t("Total size"), "bytes"),
  collective.field("mean_bytes", t("Mean size"), "bytes"),
  collective.field("total_latency_us", t("Total latency"), "time", { bar: true }),
  collective.field("mean_latency_us", t("Mean latency"), "time"),
  collective.field("total_transfer_us", t("Total transfer"), "time"),
  collective.field("mean_transfer_us", t("Mean transfer"), "time"),
  collective.field("unmatched_calls", t("Unmatched calls"), "count"),
  collective.field("bus_bytes_per_second", t("Bus bandwidth (byte/s)"), "metric"),
];

const worker = columnsOf<Worker>();
const WORKER_COLUMNS = [
  worker.field("name", t("Worker"), "text"),
  worker.field("node", t("Node"), "text"),
  worker.field("process", t("Process"), "text"),
  worker.field("backend", t("Backend"), "text"),
  worker.derived("gpu", t("GPU"), "text", (row) =>
    row.devices.map(({ id, name }) => `${id}: ${name}`).join(", "),
  ),
  worker.derived(
    "capability",
    t("Compute capability"),
    "text",
    (row) => row.devices[0]?.compute_capability?.join(".") ?? null,
  ),
  worker.derived("memory", t("Memory"), "bytes", (row) => row.devices[0]?.memory_bytes ?? null),
  worker.field("rank", t("Rank"), "count"),
  worker.field("world_size", t("World size"), "count"),
];

export function Distributed({ trace: { run, span, step_name, steps, within } }: { trace: TraceName }) {
  const query = { run, span, step_name, steps, within };
  return (
    <Loaded answer={useApi("/api/distributed", query)}>
      {(answer) => {
        const { workers, collectives, notes, errors, warnings, sources } = answer;
        // The server knows a row by its place among those of its own worker.
        const locate = (row: CollectiveRow) =>
          showEvents(
            {
              ...query,
              worker: sources[row.worker]?.worker ?? row.worker,
              rank: sources[row.worker]?.rank ?? undefined,
            },
            {
              table: "collectives",
              row: collectives.filter((other) => other.worker === row.worker).indexOf(row),
            },
          );
        return (
          <>
            {errors.map((error) => (
              <Alert key={error} type="error" showIcon title={serverText(error)} />
            ))}
            {Object.entries(warnings).map(([name, own]) => (
              <Damage key={name} name={name} warnings={own} />
            ))}
            {collectives.length === 0 ? (
              <Missing content="communication" isTinyinfer={false} />
            ) : (
              <>
                {notes.length > 0 && (
                  <Alert
                    type="info"
                    showIcon
                    title={
                      <ul className="notes">
                        {notes.map((note) => (
                          <li key={note}>{translated(note, NOTES)}</li>
                        ))}
                      </ul>
                    }
                  />
                )}
                <Stragglers answer={answer} />
                <Steps answer={answer} />
                <DataTable
                  id="collectives"
                  title={t("Collectives")}
                  rows={collectives}
                  columns={COLLECTIVE_COLUMNS}
                  sort="-total_latency_us"
                  onLocate={locate}
                />
                <DataTable
                  id="workers"
                  title={t("Workers")}
                  rows={workers}
                  columns={WORKER_COLUMNS}
                  pageSize="10"
                />
              </>
            )}
          </>
        );
      }}
    </Loaded>
  );
}

function Steps({ answer: { overlap, waits } }: { answer: Answer }) {
  const steps = distinct([MEAN, ...overlap.map((row) => row.step)]);
  const wanted = useParam("step");
  const step = steps.find((name) => name === wanted) ?? MEAN;
  const waitsOf = new Map(waits.filter((row) => row.step === step).map((row) => [row.worker, row]));
  const rows = overlap
    .filter((row) => row.step === step)
    .map((row): Times => ({ ...row, ...waitsOf.get(row.worker) }));

  const options = steps.map((name) => ({
    value: name,
    label: name === MEAN ? t("Mean step") : t("Step {name}", { name }),
  }));
  const picker = (
    <Select
      aria-label={t("Step")}
      popupMatchSelectWidth={false}
      options={options}
      value={step}
      onChange={(name) => setParams({ step: name })}
    />
  );
  const charts = [
    { title: t("Computation and communication"), parts: OVERLAP },
    { title: t("Transfer and synchronising"), parts: WAITS },
  ];
  return (
    <>
      <div className="halves">
        {charts.map(({ title, parts }) => (
          <Panel key={title} title={title} controls={<div className="toolbar">{picker}</div>}>
            <StackedBars
              lying
              label={title}
              bars={rows.map((row) => row.worker)}
              stacks={parts.map(({ key, name, color }) => ({
                name,
                color,
                us: rows.map((row) => row[key] ?? 0),
              }))}
            />
          </Panel>
        ))}
      </div>
      <DataTable
        id="times"
        title={options.find(({ value }) => value === step)?.label ?? step}
        rows={rows}
        columns={TIME_COLUMNS}
        pageSize="10"
      />
    </>
  );
}
