import type { TraceName } from "../api/client";
import type { Advice, Overview } from "../api/schema";
import { t } from "../i18n";
import { Panel } from "../parts/Panel";
import { showEvents, showStretch } from "../state/navigation";
import { useUnit } from "../state/preferences";
import { navigate } from "../state/url";
import { adviceText } from "./advice";

/** What to fix, the most time at stake first. */
export function Findings({ trace, overview }: { trace: TraceName; overview: Overview }) {
  const unit = useUnit();
  return (
    <Panel title={t("Recommendations")}>
      {overview.advice.length === 0 && (
        <span className="muted">{t("No single cause takes enough of the steps to call for advice.")}</span>
      )}
      <ol className="advice">
        {overview.advice.map((advice) => (
          <li key={advice.topic}>
            {adviceText(advice, unit)}{" "}
            <button className="link" onClick={() => showEvidence(trace, overview, advice)}>
              {t("Show the evidence")}
            </button>
          </li>
        ))}
      </ol>
    </Panel>
  );
}

function showEvidence(
  trace: TraceName,
  { steps, idle }: Overview,
  { topic, evidence, device }: Advice,
): void {
  const slowest = steps.find(({ name }) => `${evidence},`.startsWith(`${name},`));
  const row = idle.findIndex((one) => one.device === device && one.cause === "launch");
  if (topic === "memory")
    navigate({ view: "memory", "memory.device": `GPU${device ?? 0}`, "memory.peak": 1 });
  else if (topic === "outliers" && slowest)
    showStretch(slowest.start_us, slowest.start_us + slowest.total_us);
  // After the frame or range itself come those around it. Its longest call is the likeliest to be at fault.
  else if (evidence) void showEvents(trace, { name: evidence.split(" < ")[0] }, true);
  else if (topic !== "host_unnamed" && row >= 0) void showEvents(trace, { table: "idle", row });
  else navigate({ "gaps.row": 0, "gaps.page": null });
}
