import { useMemo } from "react";

import { useApi } from "../api/client";
import type { CallStack, OperatorRow } from "../api/schema";
import { t } from "../i18n";
import { Frames } from "../parts/Frames";
import { Loaded } from "../parts/Loaded";
import { Missing } from "../parts/Missing";
import { RowDrawer } from "../parts/Opener";
import { Panel } from "../parts/Panel";
import type { ViewProps } from "../parts/viewProps";
import { showEvents } from "../state/navigation";
import { setParams } from "../state/url";
import { type Column, columnsOf } from "../table/columns";
import { DataTable } from "../table/DataTable";
import { operatorFigures, operatorSort } from "./operatorColumns";

const framesOf = (stack?: CallStack) => stack?.figures.call_stack ?? [];
const summarised = (stack?: CallStack) => stack?.telling_frames.join(" ‹ ") || t("No Python frames");

const STACK_COLUMN = columnsOf<CallStack>().derived(
  "stack",
  t("Call stack"),
  "text",
  (row) => framesOf(row).join("\n"),
  {
    width: 420,
    show: (row, index) => (
      <button className="link" title={summarised(row)} onClick={() => setParams({ "stacks.row": index })}>
        {summarised(row)}
      </button>
    ),
  },
);

export function CallStacks({ trace, summary, operator }: ViewProps & { operator: OperatorRow | undefined }) {
  const shape = operator?.input_shape ?? undefined;
  const isRecorded = !summary.missing.includes("stacks");
  const stacks = useApi(
    "/api/call-stacks",
    operator && isRecorded ? { ...trace, name: operator.name, shape } : null,
  );
  const columns = useMemo(() => {
    const figures = operatorFigures(summary, true).map(
      ({ key, title, kind, bar, hidden, value }): Column<CallStack> => ({
        key,
        title,
        kind,
        bar,
        hidden,
        value: (row) => value(row.figures),
      }),
    );
    return [STACK_COLUMN, ...figures];
  }, [summary]);
  const table = shape === undefined ? "operators:stack" : "operators:shape+stack";

  return (
    <RowDrawer table="operators" title={operator && `${operator.name} ${shape ?? ""}`}>
      {!isRecorded ? (
        <Missing content="stacks" isTinyinfer={summary.is_tinyinfer} />
      ) : (
        <Loaded answer={stacks}>
          {(rows) => (
            <DataTable
              id="stacks"
              title={t("Call stacks")}
              rows={rows}
              columns={columns}
              sort={operatorSort(summary)}
              pageSize="10"
              onLocate={({ row }) => showEvents(trace, { table, row })}
              details={(stack) => (
                <Panel title={t("Frames")} controls={<span className="muted cell">{summarised(stack)}</span>}>
                  <Frames frames={framesOf(stack)} />
                </Panel>
              )}
            />
          )}
        </Loaded>
      )}
    </RowDrawer>
  );
}
