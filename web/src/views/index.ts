/** The tabs. A view is a component, and one line below. */

import type { ComponentType } from "react";

import type { TraceName } from "../api/client";
import type { Summary } from "../api/schema";
import { t } from "../i18n";
import type { ViewProps } from "../parts/viewProps";
import { TraceView } from "../timeline/TraceView";
import { CriticalPath } from "./CriticalPath";
import { Diff } from "./Diff";
import { Distributed } from "./Distributed";
import { Kernels } from "./Kernels";
import { Memory } from "./Memory";
import { Modules } from "./Modules";
import { Operators } from "./Operators";
import { Overview } from "./Overview";
import { Roofline } from "./Roofline";
import { Snapshot } from "./Snapshot";

/** A view of one trace is shown once that has loaded, and only if it has what the view `needs`. */
export type View = { name: string; title: string } & (
  | { OfTrace: ComponentType<ViewProps>; needs: Summary["missing"][number] }
  | { OfSpan: ComponentType<{ trace: TraceName }> }
  | { OfSnapshot: ComponentType<{ trace: TraceName }> }
);

export const VIEWS: [View, ...View[]] = [
  { name: "overview", title: t("Overview"), OfTrace: Overview, needs: "overview" },
  { name: "operators", title: t("Operator"), OfTrace: Operators, needs: "operators" },
  { name: "kernels", title: t("Kernel"), OfTrace: Kernels, needs: "kernels" },
  { name: "roofline", title: t("Roofline"), OfTrace: Roofline, needs: "roofline" },
  { name: "critical-path", title: t("Critical path"), OfTrace: CriticalPath, needs: "overview" },
  { name: "trace", title: t("Trace"), OfTrace: TraceView, needs: "overview" },
  { name: "memory", title: t("Memory"), OfTrace: Memory, needs: "memory" },
  { name: "modules", title: t("Module"), OfTrace: Modules, needs: "modules" },
  { name: "distributed", title: t("Distributed"), OfSpan: Distributed },
  { name: "diff", title: t("Diff"), OfTrace: Diff, needs: "overview" },
];

export const SNAPSHOT_VIEWS: [View] = [{ name: "memory", title: t("Memory"), OfSnapshot: Snapshot }];
