import { SwapOutlined } from "@ant-design/icons";
import { Alert, Button, Empty } from "antd";
import { useEffect, useMemo } from "react";

import { type TraceName, useApi, useRuns } from "../api/client";
import type { PartChange } from "../api/schema";
import { StackedBars } from "../charts/StackedBars";
import { t } from "../i18n";
import { Choice } from "../parts/Choice";
import { ContentPicker, useContent } from "../parts/ContentPicker";
import { Damage } from "../parts/Damage";
import { Loaded } from "../parts/Loaded";
import { PARTS } from "../parts/names";
import { PartPicker, usePart, WHOLE } from "../parts/PartPicker";
import { Panel } from "../parts/Panel";
import { linkedTrace, TracePicker } from "../parts/TracePicker";
import type { ViewProps } from "../parts/viewProps";
import { asOther, changesForTrace, during, partOf, showEvents } from "../state/navigation";
import { navigate, setParams, useChoice, useParam } from "../state/url";
import { DataTable } from "../table/DataTable";
import { kernelChanges, operatorChanges, partColumns } from "./diffColumns";
import { type ComparisonProps, DiffStages } from "./DiffStages";

const SCOPES = { step: t("Per step"), total: t("In total"), stages: t("Stage by stage") };
const PAIRINGS = { short_name: t("By short name"), name: t("By name") };

const NO_CONTENT = { rank: undefined, capture: undefined };

/** The trace that the header names is the baseline. */
export function Diff({ trace, summary }: ViewProps) {
  const files = useRuns().data?.traces ?? [];
  const wanted = {
    run: useParam("other_run"),
    worker: useParam("other_worker"),
    span: useParam("other_span"),
    file: useParam("other_file"),
  };
  const linked = wanted.run ? linkedTrace(files, wanted) : undefined;
  const [content, part] = [useContent("other_"), usePart("other_")];
  const hasOwnPart = Object.values(part).some(Boolean);
  const other = linked && { ...linked, ...content, ...part };
  const { worker = null, span = null, file = null } = other ?? {};
  useEffect(() => {
    if (file) setParams({ other_worker: worker, other_span: span, other_file: file });
  }, [worker, span, file]);
  const absent = [wanted.run, wanted.worker, wanted.file ?? wanted.span].filter(Boolean).join(" / ");
  const scope = useChoice("diff.scope", ["step", "total", "stages"], "step");
  const columns = useMemo(() => operatorChanges(summary.has_device_work), [summary]);

  // An operator that the baseline never calls can only be shown in the experiment.
  const locate =
    (experiment: TraceName): ComparisonProps["onLocate"] =>
    (row, stage) => {
      const side = row.calls.base ? stage?.base : stage?.other;
      const time = side && during([side.start_us, side.start_us + side.host_us]);
      return showEvents(row.calls.base ? trace : { ...experiment, ...(!hasOwnPart && partOf(trace)) }, {
        name: row.name,
        ...time,
      });
    };

  const swap = (experiment: TraceName) => {
    // A baseline that is whole has to say so once it is the experiment, or it would follow the other's part.
    const own = { ...partOf(trace), steps: trace.steps ?? ":" };
    navigate({
      ...changesForTrace(experiment),
      ...(hasOwnPart && part),
      ...asOther({ ...trace, ...(hasOwnPart ? own : WHOLE) }),
    });
  };

  return (
    <>
      <div className="panel row">
        <span>{t("Compare the baseline {run} with", { run: trace.run })}</span>
        <TracePicker
          role={t("Experiment")}
          files={files}
          value={other}
          onChange={(next) => navigate({ ...asOther({ ...next, ...NO_CONTENT }), stage: null })}
        />
        {other && (
          <>
            <ContentPicker
              role={t("Experiment")}
              trace={other}
              onChange={(next) => navigate({ ...asOther(next), stage: null })}
            />
            <PartPicker trace={{ ...other, ...WHOLE }} isOther />
            <Button icon={<SwapOutlined aria-hidden />} onClick={() => swap(other)}>
              {t("Swap")}
            </Button>
            <div className="toolbar">
              <Choice
                label={t("Compare")}
                labels={SCOPES}
                value={scope}
                onChange={(value) => navigate({ "diff.scope": value, stage: null })}
              />
            </div>
          </>
        )}
      </div>
      {!other ? (
        <Empty
          className="nothing"
          image={Empty.PRESENTED_IMAGE_SIMPLE}
          description={
            wanted.run
              ? t("There is no trace {name}", { name: absent })
              : t("Choose the run to compare with.")
          }
        />
      ) : scope === "stages" ? (
        <DiffStages
          pair={{ ...trace, ...asOther(other) }}
          operatorColumns={columns}
          onLocate={locate(other)}
        />
      ) : (
        <Totals
          pair={{ ...trace, ...asOther(other) }}
          isPerStep={scope === "step"}
          operatorColumns={columns}
          onLocate={locate(other)}
        />
      )}
    </>
  );
}

function Totals({ pair, isPerStep, operatorColumns, onLocate }: ComparisonProps & { isPerStep: boolean }) {
  const pairing = useChoice("diff-kernels.by", ["short_name", "name"], "short_name");
  const answer = useApi("/api/diff", { ...pair, per_step: isPerStep, kernels_by: pairing }, { keep: true });
  const instances = answer.data?.instances;
  const kernelColumns = useMemo(() => kernelChanges(instances), [instances]);
  return (
    <Loaded answer={answer}>
      {({ steps, operators, kernels, other_warnings }) => (
        <>
          <Damage name={t("the experiment")} warnings={other_warnings} />
          <MeanSteps steps={steps} />
          <DataTable
            id="diff-operators"
            title={t("Operators")}
            rows={operators}
            columns={operatorColumns}
            pageSize="10"
            onLocate={(row) => onLocate(row)}
          />
          {kernels.length > 0 && (
            <DataTable
              id="diff-kernels"
              title={t("Kernels")}
              rows={kernels}
              columns={kernelColumns}
              pageSize="10"
              onLocate={(row) => onLocate(row)}
              controls={
                <Choice
                  label={t("Group by")}
                  labels={PAIRINGS}
                  value={pairing}
                  onChange={(value) => setParams({ "diff-kernels.by": value })}
                />
              }
            />
          )}
        </>
      )}
    </Loaded>
  );
}

function MeanSteps({ steps }: { steps: PartChange[] }) {
  const used = useMemo(() => steps.filter(({ mean_us }) => mean_us.base || mean_us.other), [steps]);
  const stacks = PARTS.map((part) => {
    const change = steps.find(({ name }) => name === part.key)?.mean_us;
    return { ...part, us: [change?.base ?? 0, change?.other ?? 0] };
  });
  const hasSteps = steps[0]?.name === "step";
  const title = hasSteps ? t("The mean step") : t("The whole trace");
  const columns = useMemo(() => partColumns(hasSteps), [hasSteps]);
  return (
    <>
      {!hasSteps && (
        <Alert type="info" showIcon title={t("A trace has no steps, so whole traces are compared.")} />
      )}
      <div className="halves">
        <Panel title={title}>
          <StackedBars label={title} bars={[t("Baseline"), t("Experiment")]} stacks={stacks} />
        </Panel>
        <DataTable id="diff-parts" title={t("Parts")} rows={used} columns={columns} pageSize="10" />
      </div>
    </>
  );
}
