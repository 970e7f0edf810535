import { AimOutlined } from "@ant-design/icons";
import { Alert, Button, InputNumber } from "antd";
import { useMemo } from "react";

import { useApi } from "../api/client";
import type { PathRow } from "../api/schema";
import { fixed, percent, timeWithUnit } from "../format";
import { t } from "../i18n";
import { Loaded } from "../parts/Loaded";
import { Figures, Panel } from "../parts/Panel";
import type { ViewProps } from "../parts/viewProps";
import { NO_HIGHLIGHT, showEvents } from "../state/navigation";
import { useUnit } from "../state/preferences";
import { navigate, setParams, useParam, useParamsUnder } from "../state/url";
import { columnsOf } from "../table/columns";
import { DataTable } from "../table/DataTable";

const KINDS: Record<PathRow["kind"], string> = {
  kernel: t("Kernel"),
  communication: t("Communication"),
  memcpy: t("Memcpy"),
  memset: t("Memset"),
  launch: t("Launch"),
  queue: t("Queue"),
  wait: t("Wait"),
  operator: t("Operator"),
  runtime: t("Runtime"),
  host: t("Host"),
};
// These rows are time between events.
const UNNAMED: Partial<Record<string, string>> = {
  "(from launch to start)": t("From launch to start"),
  "(between queued kernels)": t("Between queued kernels"),
  "(other host code)": t("Other host code"),
};

const canScale = ({ name, kind }: PathRow) => !UNNAMED[name] && kind !== "wait";

const { field, derived } = columnsOf<PathRow>();
const COLUMNS = [
  derived("name", t("Name"), "text", (row) => UNNAMED[row.name] ?? row.name),
  derived("kind", t("Kind"), "text", (row) => KINDS[row.kind]),
  field("total_us", t("Time on the path"), "time", { bar: true }),
  field("percent", t("Share"), "percent"),
];

export function CriticalPath({ trace }: ViewProps) {
  const unit = useUnit();
  const factors = useParamsUnder("whatif.");
  const what_if = Object.entries(factors).map(([name, factor = "1"]) => `${name}=${factor}`);
  const changed = useApi("/api/critical-path", what_if.length ? { ...trace, what_if } : null, { keep: true });
  const columns = useMemo(
    () => [
      ...COLUMNS,
      derived(
        "factor",
        t("What if it took"),
        "number",
        (row) => (canScale(row) ? Number(factors[row.name] ?? 1) : null),
        {
          width: 130,
          show: (row) => canScale(row) && <Factor name={row.name} />,
        },
      ),
    ],
    [factors],
  );
  const controls = (
    <div className="row toolbar">
      <Button
        disabled={!what_if.length}
        onClick={() =>
          setParams(Object.fromEntries(Object.keys(factors).map((name) => [`whatif.${name}`, null])))
        }
      >
        {t("Clear the factors")}
      </Button>
      <Button
        icon={<AimOutlined aria-hidden />}
        onClick={() => navigate({ ...NO_HIGHLIGHT, view: "trace", critical: 1, window: null })}
      >
        {t("Mark it on the timeline")}
      </Button>
    </div>
  );
  return (
    <Loaded answer={useApi("/api/critical-path", trace)}>
      {({ total_us, rows }) => {
        const estimate = changed.data?.estimated_us;
        const change = estimate === undefined ? 0 : (100 * (estimate - total_us)) / (total_us || 1);
        return (
          <>
            <Panel title={t("Critical path")} controls={controls}>
              <Figures
                figures={[
                  { label: t("The steps take"), value: timeWithUnit(total_us, unit) },
                  {
                    label: t("Estimate with the factors"),
                    value: estimate === undefined ? null : timeWithUnit(estimate, unit),
                  },
                  {
                    label: t("Delta %"),
                    value: estimate === undefined ? null : `${change > 0 ? "+" : ""}${percent(change)}`,
                  },
                ]}
              />
              <span className="muted">
                {t(
                  "The rows add up to the steps. A factor of 0.5 asks what they would take if that work were twice as fast. It applies to all that an operator or range calls and launches.",
                )}
              </span>
            </Panel>
            {changed.error && <Alert type="error" showIcon title={changed.error.message} />}
            <DataTable
              id="critical-path"
              title={t("Along the path")}
              rows={rows}
              columns={columns}
              sort="-total_us"
              canLocate={({ name }) => !UNNAMED[name]}
              onLocate={({ name }) => showEvents(trace, { name, critical: true })}
            />
          </>
        );
      }}
    </Loaded>
  );
}

/** It counts once it is entered or left, since each estimate plays the trace again. */
function Factor({ name }: { name: string }) {
  const current = useParam(`whatif.${name}`) ?? "1";
  const commit = ({ target }: { target: EventTarget }) => {
    const typed = parseFloat((target as HTMLInputElement).value);
    setParams({
      [`whatif.${name}`]: typed >= 0 && typed !== 1 ? Number(fixed(Math.min(typed, 999), 4)) : null,
    });
  };
  return (
    <InputNumber
      key={current}
      size="small"
      controls={false}
      prefix="×"
      min={0}
      aria-label={`${t("What if it took")} ${name}`}
      defaultValue={Number(current)}
      onPressEnter={commit}
      onBlur={commit}
    />
  );
}
