import { Alert, Button, InputNumber, Select } from "antd";

import { useApi } from "../api/client";
import type { AllocationRow, MemoryRow } from "../api/schema";
import { bytes, fixed, fromUnit, inUnit, timeWithUnit, UNIT_LABEL } from "../format";
import { t } from "../i18n";
import { Loaded } from "../parts/Loaded";
import { Figures, Panel } from "../parts/Panel";
import type { ViewProps } from "../parts/viewProps";
import { during, showEvents, showStretch } from "../state/navigation";
import { useUnit } from "../state/preferences";
import { type Range, rangeText, setParams, useParam, useRange } from "../state/url";
import { columnsOf } from "../table/columns";
import { DataTable } from "../table/DataTable";
import { MemoryCurve } from "./MemoryCurve";
import { MemoryPeak } from "./MemoryPeak";

const block = columnsOf<AllocationRow>();
const ALLOCATION_COLUMNS = [
  block.derived("operator", t("Operator"), "text", (row) => row.operator ?? t("Unknown")),
  block.field("size_bytes", t("Size"), "bytes", { bar: true }),
  block.field("allocated_at_us", t("Allocated at"), "time"),
  block.field("released_at_us", t("Released at"), "time"),
  block.field("duration_us", t("Duration"), "time"),
];

const operator = columnsOf<MemoryRow>();
const OPERATOR_COLUMNS = [
  operator.field("name", t("Operator"), "text"),
  operator.field("calls", t("Calls"), "count"),
  operator.field("increase_bytes", t("Size increase"), "bytes"),
  operator.field("self_increase_bytes", t("Self size increase"), "bytes"),
  operator.field("allocations", t("Allocations"), "count"),
  operator.field("self_allocations", t("Self allocations"), "count"),
  operator.field("allocated_bytes", t("Allocated"), "bytes", { bar: true }),
  operator.field("self_allocated_bytes", t("Self allocated"), "bytes"),
];

const FIRST_ALLOCATIONS = 20_000; // a long trace has so many that all of them take seconds

const FRESH_TABLES = {
  "memory.page": null,
  "memory.row": null,
  "allocations.page": null,
  "allocations.row": null,
};

function selectRange(range: Range | null): void {
  setParams({ ...FRESH_TABLES, "memory.range": rangeText(range) });
}

export function Memory({ trace, summary: { memory_devices: devices, end_us, is_tinyinfer } }: ViewProps) {
  const unit = useUnit();
  const wanted = useParam("memory.device");
  const range = useRange("memory.range");
  const device = devices.find(({ name }) => name === wanted) ?? devices[0];
  const query = { ...trace, device: device?.name, start_us: range?.[0], end_us: range?.[1] };
  const memory = useApi("/api/memory", query, { keep: true });
  const largest = useParam("allocations.all") ? undefined : FIRST_ALLOCATIONS;
  const showsPeak = useParam("memory.peak") !== null;
  const allocations = useApi("/api/allocations", { ...query, largest }, { keep: true, forget: true });
  const isUnchanged = !range && !allocations.isFetching && allocations.data?.length === 0;
  if (!device) return null;

  return (
    <Loaded answer={memory}>
      {({ curve, operators }) => {
        const extent = range ?? [curve[0]?.time_us ?? 0, curve.at(-1)?.time_us ?? 1];
        const controls = (
          <>
            <Select
              aria-label={t("Device")}
              popupMatchSelectWidth={false}
              options={devices.map(({ name }) => ({ value: name }))}
              value={device.name}
              onChange={(name) => setParams({ ...FRESH_TABLES, "memory.device": name })}
            />
            <div className="row toolbar">
              <span className="muted">{t("Drag on the curve to choose a range")}</span>
              <RangeFields extent={extent} />
              <Button disabled={!range} onClick={() => selectRange(null)}>
                {t("Whole trace")}
              </Button>
            </div>
          </>
        );
        return (
          <>
            <Panel title={t("Memory over time")} controls={controls}>
              <Figures
                figures={[
                  {
                    label: device.is_relative ? t("Peak, above the trace's start") : t("Peak allocated"),
                    value: device.is_relative ? (
                      bytes(device.peak_allocated_bytes)
                    ) : (
                      <button
                        className="link"
                        aria-expanded={showsPeak}
                        title={t("What is alive at the peak")}
                        onClick={() => setParams({ "memory.peak": showsPeak ? null : 1 })}
                      >
                        {bytes(device.peak_allocated_bytes)}
                      </button>
                    ),
                  },
                  { label: t("Reached at"), value: timeWithUnit(device.peak_at_us, unit) },
                  {
                    label: t("Peak reserved"),
                    value: device.peak_reserved_bytes && bytes(device.peak_reserved_bytes),
                  },
                  { label: t("Capacity"), value: device.total_bytes && bytes(device.total_bytes) },
                ]}
              />
              <MemoryCurve curve={curve} extent={extent} onSelect={selectRange} />
            </Panel>
            {showsPeak && !device.is_relative && <MemoryPeak trace={trace} device={device.name} />}
            {isUnchanged ? (
              <Unchanged isTinyinfer={is_tinyinfer} />
            ) : (
              <>
                <DataTable
                  id="memory"
                  title={t("By operator")}
                  rows={operators}
                  columns={OPERATOR_COLUMNS}
                  sort="-allocated_bytes"
                  pageSize="10"
                  onLocate={({ name }) => showEvents(trace, { name, ...(range && during(range)) })}
                />
                <Loaded answer={allocations}>
                  {(rows) => (
                    <DataTable
                      id="allocations"
                      title={t("Allocations")}
                      rows={rows}
                      columns={ALLOCATION_COLUMNS}
                      onLocate={(row) => showStretch(row.allocated_at_us ?? 0, row.released_at_us ?? end_us)}
                      controls={
                        rows.length === largest && (
                          <>
                            <span className="muted">
                              {t("The {count} largest", { count: fixed(largest) })}
                            </span>
                            <Button onClick={() => setParams({ ...FRESH_TABLES, "allocations.all": 1 })}>
                              {t("Load all")}
                            </Button>
                          </>
                        )
                      }
                    />
                  )}
                </Loaded>
              </>
            )}
          </>
        );
      }}
    </Loaded>
  );
}

function Unchanged({ isTinyinfer }: { isTinyinfer: boolean }) {
  const fact = t("Nothing was allocated or released while this trace was recorded.");
  const remedy = isTinyinfer ? t("A model allocates in its first run, which --warmup 0 records.") : "";
  return <Alert type="info" showIcon title={`${fact} ${remedy}`} />;
}

/** The range in figures, for the keyboard. A figure counts once it is entered or left. */
function RangeFields({ extent }: { extent: Range }) {
  const unit = useUnit();
  return [t("From"), t("To")].map((label, side) => {
    const current = Number(inUnit(extent[side] ?? 0, unit).toFixed(unit === "ms" ? 4 : 1));
    const commit = ({ target }: { target: EventTarget }) => {
      const typed = parseFloat((target as HTMLInputElement).value);
      const [start = 0, end = 0] = extent.with(side, fromUnit(typed, unit));
      if (typed !== current && start >= 0 && start < end) selectRange([start, end]);
    };
    return (
      <InputNumber
        key={`${label} ${current}`}
        className="bound"
        controls={false}
        aria-label={label}
        suffix={UNIT_LABEL[unit]}
        defaultValue={current}
        onPressEnter={commit}
        onBlur={commit}
      />
    );
  });
}
