import type { TraceName } from "../api/client";
import type { Summary } from "../api/schema";

/** What a view of one trace is given. */
export interface ViewProps {
  trace: TraceName;
  summary: Summary;
}
