import { Alert, Empty, Result, Skeleton, Tabs } from "antd";
import { useEffect } from "react";

import { type TraceName, useApi, useRuns } from "../api/client";
import type { Runs } from "../api/schema";
import { t } from "../i18n";
import { serverText } from "../i18n/server";
import { ContentPicker, useContent } from "../parts/ContentPicker";
import { Damage } from "../parts/Damage";
import { Loaded } from "../parts/Loaded";
import { Missing } from "../parts/Missing";
import { PartPicker, usePart } from "../parts/PartPicker";
import { linkedTrace, TracePicker } from "../parts/TracePicker";
import { changesForTrace } from "../state/navigation";
import { navigate, setParams, useParam } from "../state/url";
import { SNAPSHOT_VIEWS, type View, VIEWS } from "../views";
import { Settings } from "./Settings";

export function App() {
  const { data: runs, error } = useRuns();
  const wanted = {
    run: useParam("run"),
    worker: useParam("worker"),
    span: useParam("span"),
    file: useParam("file"),
  };
  const viewName = useParam("view");
  const part = usePart();
  const content = useContent();

  const files = [...(runs?.traces ?? []), ...(runs?.snapshots ?? [])];
  const linked = linkedTrace(files, wanted);
  const trace = linked && { ...linked, ...content };
  const isSnapshot = runs?.snapshots.some(({ run, file }) => run === trace?.run && file === trace.file);
  const views = isSnapshot ? SNAPSHOT_VIEWS : VIEWS;
  const view = views.find(({ name }) => name === viewName) ?? views[0];
  const { run, worker, span, file = null } = trace ?? {};

  useEffect(() => {
    if (run && worker && span) setParams({ run, worker, span, file }); // so that a new trace does not take its place
  }, [run, worker, span, file, wanted.span, wanted.file]);
  useEffect(() => {
    document.title = [view.title, run, "tinyinfer"].filter(Boolean).join(" · ");
  }, [view, run]);

  const tabs = views.map(({ name, title }) => ({ key: name, label: title }));
  return (
    <>
      <header className="top">
        <div className="row">
          <span className="brand">
            <img src="icon.svg" alt="" /> tinyinfer
          </span>
          <TracePicker
            files={files}
            value={trace}
            allWorkers={"OfSpan" in view}
            onChange={(next) => navigate(changesForTrace(next))}
          />
          {trace && "OfTrace" in view && (
            <ContentPicker trace={trace} onChange={(next) => navigate(changesForTrace(next))} />
          )}
          {trace && !isSnapshot && <PartPicker trace={trace} />}
          <Settings />
        </div>
        <nav>
          <Tabs items={tabs} activeKey={view.name} onChange={(name) => navigate({ view: name })} />
        </nav>
      </header>
      {[...(error ? [error.message] : []), ...(runs?.errors ?? []).map(serverText)].map((text) => (
        <Alert key={text} type="error" banner title={text} />
      ))}
      <main key={JSON.stringify([trace, part, view.name])} className={`view-${view.name}`}>
        {trace ? (
          <OpenView trace={{ ...trace, ...part }} view={view} />
        ) : (
          <NoTrace runs={runs} wanted={[wanted.run, wanted.worker, wanted.file ?? wanted.span]} />
        )}
      </main>
    </>
  );
}

function OpenView({ trace, view }: { trace: TraceName; view: View }) {
  const summary = useApi("/api/summary", "OfTrace" in view ? trace : null);
  if ("OfSpan" in view) return <view.OfSpan trace={trace} />;
  if ("OfSnapshot" in view) return <view.OfSnapshot trace={trace} />;
  return (
    <Loaded answer={summary}>
      {(summary) => (
        <>
          <Damage warnings={summary.warnings} />
          {trace.capture && summary.percent_in_unmatched_graphs >= 1 && summary.graph_notes.length === 0 && (
            <Alert
              type="warning"
              showIcon
              title={t(
                "{name} has no capture of these graphs. Start the profiler before they are captured.",
                { name: trace.capture },
              )}
            />
          )}
          {summary.missing.includes(view.needs) ? (
            <Missing
              content={view.needs}
              isTinyinfer={summary.is_tinyinfer}
              hasGraphs={summary.percent_in_unmatched_graphs >= 1}
            />
          ) : (
            <view.OfTrace trace={trace} summary={summary} />
          )}
        </>
      )}
    </Loaded>
  );
}

function NoTrace({ runs, wanted }: { runs: Runs | undefined; wanted: (string | null)[] }) {
  if (!runs || runs.is_scanning) return <Skeleton active />;
  if (runs.traces.length + runs.snapshots.length > 0) {
    const title = t("There is no trace {name}", { name: wanted.filter(Boolean).join(" / ") });
    return <Result status="warning" title={title} subTitle={t("Choose a run above.")} />;
  }
  return (
    <Empty className="nothing" image={Empty.PRESENTED_IMAGE_SIMPLE} description={false}>
      <h2>{t("No traces in {folder} yet", { folder: runs.logdirs.join(", ") })}</h2>
      <p>{t("Record one, and it appears here.")}</p>
      <pre>tinyinfer profile model.onnx --logdir LOGDIR/run1</pre>
      <pre>
        torch.profiler.profile(on_trace_ready=torch.profiler.tensorboard_trace_handler("LOGDIR/run1"))
      </pre>
    </Empty>
  );
}
