import { ExpandOutlined, ZoomInOutlined, ZoomOutOutlined } from "@ant-design/icons";
import { Button, Checkbox, Space, Splitter } from "antd";
import { useEffect, useEffectEvent, useState } from "react";

import { type TraceName, useApi } from "../api/client";
import type { TotalRow, Tracks } from "../api/schema";
import { timeWithUnit } from "../format";
import { t } from "../i18n";
import { Choice } from "../parts/Choice";
import { KernelName } from "../parts/KernelName";
import { Loaded } from "../parts/Loaded";
import { kindName } from "../parts/names";
import type { ViewProps } from "../parts/viewProps";
import { NO_HIGHLIGHT, padded, showEvents } from "../state/navigation";
import { useUnit } from "../state/preferences";
import {
  asList,
  type Range,
  rangeText,
  setParams,
  toggled,
  useChoice,
  useIndex,
  useParam,
  useRange,
} from "../state/url";
import { columnsOf } from "../table/columns";
import { DataTable } from "../table/DataTable";
import { EventPane } from "./EventPane";
import { Finder, useHighlight } from "./Finder";
import { Timeline } from "./Timeline";
import { isPlainKey } from "./useHeldKeys";
import { moveWindow } from "./window";

const HELP_HEIGHT = 32;
const FLOWS = [
  { flow: "launch", label: t("Launch") },
  { flow: "backward", label: t("Backward") },
] as const;
const KEYS = [
  ["W S", t("or the wheel: zoom")],
  ["A D", t("pan")],
  ["Shift", t("+ wheel: scroll")],
  ["← ↑ ↓ →", t("select")],
  ["F", t("fit the selection")],
  ["0", t("whole trace")],
  ["/", t("search")],
  ["Esc", t("clear")],
] as const;

const { field, derived } = columnsOf<TotalRow>();
const TOTAL_COLUMNS = [
  field("short_name", t("Name"), "text", {
    show: (row) => (
      <KernelName name={row.name} instance={row.instance}>
        {row.short_name}
      </KernelName>
    ),
  }),
  field("name", t("Full name"), "text", { hidden: true }),
  derived("kind", t("Kind"), "text", (row) => kindName(row.kind)),
  field("calls", t("Calls"), "count"),
  field("total_us", t("Time in the range"), "time", { bar: true }),
];

export function TraceView({ trace }: ViewProps) {
  return (
    <Loaded answer={useApi("/api/tracks", trace)}>
      {(tracks) => <Workspace trace={trace} tracks={tracks} />}
    </Loaded>
  );
}

function Workspace({ trace, tracks }: { trace: TraceName; tracks: Tracks }) {
  const [highlight, range, event, arrows] = [
    useHighlight(),
    useRange("range"),
    useIndex("event"),
    useParam("arrows"),
  ];
  const mode = useChoice("drag", ["select", "pan"], "select");
  const selected = useApi("/api/event", event === null ? null : { ...trace, event }, { keep: true });
  const flows = FLOWS.map(({ flow }) => flow).filter((flow) => asList(arrows).includes(flow));
  const [paneHeight, setPaneHeight] = useState(() => Math.round(0.34 * innerHeight));
  const hasSelection = range !== null || event !== null;

  const onKey = useEffectEvent((key: KeyboardEvent) => {
    if (!isPlainKey(key)) return;
    const place = selected.data?.place;
    const chosen = range ?? (place && ([place.start_ns, place.end_ns] as const));
    if (key.code === "KeyF" && chosen) setParams({ window: rangeText(padded(chosen, 0.1)) });
    if (key.key === "0") setParams({ window: null });
    if (key.key === "Escape") setParams(hasSelection ? { event: null, range: null } : NO_HIGHLIGHT);
    if (key.key === "/") {
      key.preventDefault();
      document.querySelector<HTMLElement>(".workspace .search input")?.focus();
    }
  });
  useEffect(() => {
    const listening = new AbortController();
    addEventListener("keydown", (key) => onKey(key), { signal: listening.signal });
    return () => listening.abort();
  }, []);

  return (
    <div className="workspace">
      <div className="row controls">
        <Finder trace={trace} highlight={highlight} />
        <div className="row toolbar">
          <Checkbox
            checked={highlight?.critical ?? false}
            onChange={({ target }) => setParams({ critical: target.checked ? 1 : null, match: null })}
          >
            {t("Critical path")}
          </Checkbox>
          <span className="muted">{t("Arrows")}</span>
          {FLOWS.map(({ flow, label }) => (
            <Checkbox
              key={flow}
              checked={flows.includes(flow)}
              onChange={() => setParams({ arrows: toggled(arrows, flow) })}
            >
              {label}
            </Checkbox>
          ))}
          <Choice
            label={t("Dragging")}
            labels={{ select: t("Select"), pan: t("Pan") }}
            value={mode}
            onChange={(value) => setParams({ drag: value })}
          />
          <Space.Compact>
            <Button
              icon={<ZoomInOutlined />}
              aria-label={t("Zoom in")}
              title={t("Zoom in")}
              onClick={() => moveWindow(tracks.end_ns, { factor: 1 / 2 })}
            />
            <Button
              icon={<ZoomOutOutlined />}
              aria-label={t("Zoom out")}
              title={t("Zoom out")}
              onClick={() => moveWindow(tracks.end_ns, { factor: 2 })}
            />
            <Button
              icon={<ExpandOutlined />}
              aria-label={t("Whole trace")}
              title={t("Whole trace")}
              onClick={() => setParams({ window: null })}
            />
          </Space.Compact>
        </div>
      </div>
      <Splitter orientation="vertical" onResize={([, height = paneHeight]) => setPaneHeight(height)}>
        <Splitter.Panel min={100}>
          <Timeline
            trace={trace}
            tracks={tracks}
            highlight={highlight}
            selected={selected.data}
            flows={flows}
            mode={mode}
          />
        </Splitter.Panel>
        <Splitter.Panel
          size={hasSelection ? paneHeight : HELP_HEIGHT}
          min={HELP_HEIGHT}
          resizable={hasSelection}
          className="pane"
        >
          {range ? (
            <Totals trace={trace} range={range} />
          ) : event !== null ? (
            <Loaded answer={selected}>{(found) => <EventPane trace={trace} event={found} />}</Loaded>
          ) : (
            <div className="row help muted">
              {KEYS.map(([keys, effect]) => (
                <span key={keys}>
                  {keys.split(" ").map((key) => (
                    <kbd key={key}>{key}</kbd>
                  ))}{" "}
                  {effect}
                </span>
              ))}
            </div>
          )}
        </Splitter.Panel>
      </Splitter>
    </div>
  );
}

function Totals({ trace, range }: { trace: TraceName; range: Range }) {
  const unit = useUnit();
  const [start, end] = [Math.round(range[0]), Math.round(range[1])];
  const length = timeWithUnit((end - start) / 1000, unit);
  const title =
    (trace.steps ?? trace.within)
      ? t("Totals of the chosen part over {length}", { length })
      : t("Totals over {length}", { length });
  return (
    <Loaded
      answer={useApi("/api/totals", { ...trace, start_ns: start, end_ns: end }, { keep: true, forget: true })}
    >
      {(rows) => (
        <DataTable
          id="totals"
          title={title}
          rows={rows}
          columns={TOTAL_COLUMNS}
          sort="-total_us"
          onLocate={({ name }) => showEvents(trace, { name, from_ns: start, to_ns: end })}
        />
      )}
    </Loaded>
  );
}
