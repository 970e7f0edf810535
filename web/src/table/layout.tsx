/** Turns columns into Ant Design's, each as wide as its heading and its values need. */

import type { TableColumnGroupType, TableColumnType } from "antd";
import type { ReactNode } from "react";

import { clamp, maxOf, sum } from "../format";
import { textWidth } from "../parts/textWidth";
import type { Unit } from "../state/preferences";
import type { Sort } from "./arrange";
import { type Column, heading, isNumeric, shown } from "./columns";

/** What Ant Design is given for a row. */
export interface Entry {
  key: number;
}

/** `give` is how much narrower it may be, to spare the table from scrolling sideways. */
export type LaidOut = TableColumnType<Entry> & { width: number; give: number };

const PADDING = 18;
const INSET = 10; // keeps text apart from the numbers to its left
const SORTER = 16;
const DIGIT = 8.3;
const MIN_BAR_SHARE = 0.04; // a shorter bar would look like a mark on the last digit
const FIRST_COLUMN = [110, 260] as const;
const UNCUT_TEXT = [60, 360] as const;
const OTHER_TEXT = [60, 220] as const;

const titleWidth = (title: string) => textWidth(title, 12);

export function layOut<Row>(column: Column<Row>, rows: Row[], unit: Unit, isFirst: boolean): LaidOut {
  const title = heading(column, unit);
  const values = rows.map(column.value);
  const largest = maxOf(values.map((value) => (typeof value === "number" ? Math.abs(value) : 0)));
  const [narrowest, widest] = isFirst ? FIRST_COLUMN : column.uncut ? UNCUT_TEXT : OTHER_TEXT;
  const forValues = isNumeric(column)
    ? DIGIT * Math.max(shown(column, largest, unit).length, scaledLength(column))
    : clamp(
        maxOf(values.slice(0, 500).map((value) => textWidth(String(value).slice(0, 100), 13))),
        narrowest,
        widest,
      );
  const forTitle = Math.max(maxOf(title.split(" ").map(titleWidth)), 0.6 * titleWidth(title));
  const isInset = !isFirst && !isNumeric(column);
  const margins = PADDING + (isInset ? INSET : 0);
  const width =
    column.width ?? Math.ceil(margins + Math.max(column.kind === "flag" ? 0 : forValues, forTitle + SORTER));
  const narrowestUseful = isFirst ? 200 : 110;
  return {
    key: column.key,
    title,
    align: isNumeric(column) ? "right" : "left",
    className: isInset ? "inset" : "",
    width,
    give:
      column.kind === "text" && !column.uncut
        ? Math.max(0, width - Math.max(narrowestUseful, margins + forTitle + SORTER))
        : 0,
    sorter: true,
    onHeaderCell: () => ({ className: isNumeric(column) ? "grid-head numeric" : "grid-head" }),
    sortDirections: isNumeric(column) ? ["descend", "ascend", "descend"] : ["ascend", "descend", "ascend"],
    render: (_, { key }) => {
      const value = values[key] ?? null;
      const text = shown(column, value, unit);
      const share = column.bar && typeof value === "number" && largest ? Math.abs(value) / largest : 0;
      const content: ReactNode = column.show?.(rows[key] as Row, key) ?? text;
      return (
        <div className={`cell ${tone(column, value)}`} title={column.kind === "text" ? text : undefined}>
          {share >= MIN_BAR_SHARE && <i className="share" style={{ width: `${100 * share}%` }} />}
          {content}
        </div>
      );
    },
  };
}

/** Wide columns, which hold names, take more than their share of spare room. Only they give any up. */
export function fitted(columns: LaidOut[], room: number): LaidOut[] {
  const spare = room - sum(columns.map(({ width }) => width));
  const weights = columns.map(({ width, give, sorter }) => (spare < 0 ? give : sorter ? width ** 1.5 : 0));
  const scale = spare / (sum(weights) || 1);
  if (scale < -1 || (spare < 0 && !sum(weights))) {
    // It scrolls in any case. The names keep their room, and other texts make way for the figures.
    return columns.map((column, index) =>
      index ? { ...column, width: column.width - column.give } : column,
    );
  }
  return columns.map((column, index) => ({
    ...column,
    width: column.width + Math.floor(scale * (weights[index] ?? 0)),
  }));
}

/** With the sort marked, and with neighbours of one group under its heading. */
export function headed<Row>(columns: Column<Row>[], laidOut: TableColumnType<Entry>[], sort: Sort | null) {
  const result: (TableColumnType<Entry> | TableColumnGroupType<Entry>)[] = [];
  laidOut.forEach((plain, index) => {
    const sortOrder = sort && plain.key === sort.key ? (sort.isDescending ? "descend" : "ascend") : null;
    const own = {
      ...plain,
      sortOrder,
      shouldCellUpdate: (now: Entry, before: Entry) => now !== before,
    } as const;
    const [group, last] = [columns[index]?.group, result.at(-1)];
    if (!group) result.push(own);
    else if (last?.key === group.key && "children" in last) last.children.push(own);
    else result.push({ ...group, className: "group", children: [{ ...own, className: "group" }] });
  });
  return result;
}

/** With a prefix such as k or M, the largest value need not be the longest. */
function scaledLength<Row>({ kind, unit = "" }: Column<Row>): number {
  return kind === "bytes" ? "-1.00 MiB".length : kind === "metric" ? `1.00 M${unit}`.length : 0;
}

function tone<Row>(column: Column<Row>, value: unknown): string {
  if (!value) return "faint";
  return column.isChange ? (Number(value) < 0 ? "better" : "worse") : "";
}
