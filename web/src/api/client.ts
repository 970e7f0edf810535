/** Typed requests. `schema.ts` is generated from openapi.yaml by `npm run generate-api`. */

import { keepPreviousData, QueryClient, skipToken, useQuery } from "@tanstack/react-query";
import createClient from "openapi-fetch";
import { useState } from "react";

import { t } from "../i18n";
import { serverText } from "../i18n/server";
import type { Failure, Loading, paths, TraceFile } from "./schema";

type Path = keyof paths;
export type QueryOf<P extends Path> = NonNullable<paths[P]["get"]["parameters"]["query"]>;
type AnswerOf<P extends Path> = paths[P]["get"]["responses"][200]["content"]["application/json"];
/** With the part of the trace that is chosen, if any is. */
export type TraceName = QueryOf<"/api/summary">;

export interface Pending<T> {
  data: T | undefined;
  error: Error | null;
  /** From 0 to 1 while the server loads a trace. */
  progress: number | null;
  isFetching: boolean;
  retry: () => void;
}

interface Options {
  /** Shows the last answer until the next arrives. */
  keep?: boolean;
  /** Drops an answer as soon as it is no longer shown. */
  forget?: boolean;
}

class Unreachable extends Error {}

const RUNS_POLL_MS = 2000;

const client = createClient<paths>({ baseUrl: new URL(".", location.href).href });

export const queryClient = new QueryClient({
  defaultOptions: {
    // The server is usually on this machine, so it does not matter whether the browser is online.
    queries: {
      networkMode: "always",
      retry: false,
      staleTime: Infinity,
      gcTime: 120_000,
      structuralSharing: false,
    },
  },
});

/** Asks until the trace has loaded. The server holds each such request for a moment, so this does not spin. */
export async function ask<P extends Path>(
  path: P,
  query: QueryOf<P>,
  signal?: AbortSignal,
  onProgress?: (fraction: number) => void,
): Promise<AnswerOf<P>> {
  // The signature above ties the query and the answer to the path, which TypeScript cannot follow into GET.
  const get = client.GET as (
    path: P,
    init: object,
  ) => Promise<{ data?: unknown; error?: unknown; response: Response }>;
  for (;;) {
    const { data, error, response } = await get(path, { params: { query }, signal }).catch(
      (cause: unknown) => {
        throw new Unreachable(t("The server does not answer. Is it still running?"), { cause });
      },
    );
    if (!response.ok)
      throw new Error(
        serverText((error as Partial<Failure> | undefined)?.error ?? `HTTP ${response.status}`),
      );
    if (response.status !== 202) return data as AnswerOf<P>;
    onProgress?.((data as Loading).progress);
  }
}

/** The answer to a query, fetched again when a trace that it names changes on disk. Null asks nothing. */
export function useApi<P extends Path>(
  path: P,
  query: QueryOf<P> | null,
  options: Options = {},
): Pending<AnswerOf<P>> {
  const key = JSON.stringify(query);
  const [loading, setLoading] = useState({ key: "", progress: 0 });
  const { data: versions } = useQuery({
    ...runsQuery,
    select: (runs) => versionsIn(query, [...runs.traces, ...runs.snapshots]),
  });
  const { data, error, isFetching, refetch } = useQuery({
    queryKey: [path, key, versions],
    queryFn: query
      ? ({ signal }) => ask(path, query, signal, (progress) => setLoading({ key, progress }))
      : skipToken,
    placeholderData: options.keep && query ? keepPreviousData : undefined,
    ...(options.forget && { gcTime: 0 }),
  });
  const progress = isFetching && loading.key === key ? loading.progress : null;
  return { data, error, progress, isFetching, retry: () => void refetch() };
}

export function useRuns() {
  return useQuery({ ...runsQuery, refetchInterval: RUNS_POLL_MS, refetchOnWindowFocus: "always" });
}

const runsQuery = {
  queryKey: ["/api/runs"],
  queryFn: async () => {
    const runs = await ask("/api/runs", {} as never);
    // The server answers, so what it missed while it was away is asked again.
    void queryClient.refetchQueries({
      type: "active",
      predicate: ({ queryKey, state }) =>
        queryKey[0] !== "/api/runs" && state.error instanceof Unreachable && state.fetchStatus === "idle",
    });
    return runs;
  },
  structuralSharing: true, // a poll that finds nothing new redraws nothing
};

function versionsIn(query: object | null, files: TraceFile[]): string {
  const named: Partial<Record<string, unknown>> = { ...query };
  const isNamed = (file: TraceFile, prefix: string) =>
    file.run === named[`${prefix}run`] &&
    file.span === named[`${prefix}span`] &&
    file.worker === (named[`${prefix}worker`] ?? file.worker);
  return files
    .filter((file) => isNamed(file, "") || isNamed(file, "other_"))
    .map((file) => file.version)
    .join();
}
