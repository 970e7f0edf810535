import { Select } from "antd";

import { type TraceName, useApi, useRuns } from "../api/client";
import type { TraceFile } from "../api/schema";
import { distinct } from "../format";
import { t } from "../i18n";
import { useParam } from "../state/url";
import { releaseKeys } from "./TracePicker";

export function useContent(prefix = ""): Pick<TraceName, "rank" | "capture"> {
  return {
    rank: useParam(`${prefix}rank`) ?? undefined,
    capture: useParam(`${prefix}capture`) ?? undefined,
  };
}

interface Props {
  trace: TraceName;
  onChange: (trace: TraceName) => void;
  /** Tells screen readers this picker from another. */
  role?: string;
}

/** For the files that need it: one of the merged ranks, and the trace in which the graphs were captured. */
export function ContentPicker({ trace, onChange, role = "" }: Props) {
  const { run, worker, span, file } = trace;
  const contents = useApi("/api/contents", { run, worker, span, file }).data;
  const files = useRuns().data?.traces ?? [];
  const ranks = contents?.ranks ?? [];
  const field = (key: "rank" | "capture", label: string, placeholder: string, names: string[]) => (
    <Select
      className="picker"
      aria-label={`${role} ${label}`.trim()}
      prefix={<span className="muted">{label}</span>}
      placeholder={placeholder}
      allowClear
      showSearch
      popupMatchSelectWidth={false}
      options={names.map((name) => ({ value: name, label: name }))}
      value={trace[key]}
      onSelect={releaseKeys}
      onChange={(name) => onChange({ ...trace, [key]: name })}
    />
  );
  return (
    <>
      {(trace.rank ?? ranks.length > 0) && field("rank", t("Rank"), t("All ranks"), ranks)}
      {(trace.capture ?? contents?.needs_capture) &&
        field("capture", t("Graph capture"), t("None"), capturePaths(files, trace))}
    </>
  );
}

/** Each other run as a whole, and each file that is not alone in its run. */
function capturePaths(files: TraceFile[], trace: TraceName): string[] {
  const counts = new Map<string, number>();
  for (const { run } of files) counts.set(run, (counts.get(run) ?? 0) + 1);
  return distinct(
    files.flatMap(({ run, file }) => {
      if (run === trace.run) return file === trace.file ? [] : [`${run}/${file}`];
      return counts.get(run) === 1 ? [run] : [run, `${run}/${file}`];
    }),
  );
}
