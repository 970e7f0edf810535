import { Empty } from "antd";

import type { Summary } from "../api/schema";
import { t } from "../i18n";

export type Content = Summary["missing"][number] | "communication";

const profile = (option: string) => `torch.profiler.profile(${option})`;

const LACKS: Record<Content, { lack: string; code: string }> = {
  overview: { lack: t("This trace has no events"), code: `with ${profile("")}: model(inputs)` },
  operators: {
    lack: t("This trace has no operators"),
    code: profile("activities=[ProfilerActivity.CPU, ...]"),
  },
  shapes: { lack: t("This trace has no input shapes"), code: profile("record_shapes=True") },
  stacks: { lack: t("This trace has no call stacks"), code: profile("with_stack=True") },
  annotations: {
    lack: t("This trace has no named ranges"),
    code: 'with torch.profiler.record_function("name"): ...',
  },
  kernels: { lack: t("This trace has no kernels"), code: profile("activities=[ProfilerActivity.CUDA, ...]") },
  roofline: { lack: t("This trace has no work whose FLOPs are known"), code: profile("record_shapes=True") },
  memory: { lack: t("This trace has no memory events"), code: profile("profile_memory=True") },
  modules: { lack: t("This trace has no modules"), code: profile("with_stack=True") },
  communication: {
    lack: t("These traces have no communication"),
    code: profile("on_trace_ready=tensorboard_trace_handler(folder)"),
  },
};

const OWN_REMEDIES: Partial<Record<Content, string>> = {
  modules: t("They come from the model's node names, such as /encoder/layer.0/MatMul."),
  stacks: t("tinyinfer's profiler does not record them."),
};

const NEEDS_CAPTURE: Content[] = ["operators", "roofline", "modules"];

interface Props {
  content: Content;
  isTinyinfer: boolean;
  /** Whether it replays graphs whose operators are not known. */
  hasGraphs?: boolean;
}

/** Says what a trace lacks, and how its profiler records that. */
export function Missing({ content, isTinyinfer, hasGraphs = false }: Props) {
  const { lack, code } = LACKS[content];
  const how =
    content === "communication"
      ? t("Profile each rank of a distributed job into the same folder:")
      : t("To record this, profile with:");
  return (
    <Empty className="nothing" image={Empty.PRESENTED_IMAGE_SIMPLE} description={false}>
      <h2>{lack}</h2>
      {isTinyinfer ? (
        <p>{OWN_REMEDIES[content] ?? t("Run the model on a GPU while the profile is recording.")}</p>
      ) : (
        <>
          <p>{how}</p>
          <pre>{code}</pre>
          {hasGraphs && NEEDS_CAPTURE.includes(content) && (
            <p>
              {t("For replayed graphs, profile their capture too, and choose it as Graph capture above.")}
            </p>
          )}
        </>
      )}
    </Empty>
  );
}
