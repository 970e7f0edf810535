import { AimOutlined, CaretDownOutlined, CaretRightOutlined } from "@ant-design/icons";
import { Button, Pagination, Select, Table } from "antd";
import { type ReactNode, useEffect, useMemo } from "react";

import { fixed, sum } from "../format";
import { t } from "../i18n";
import { Panel } from "../parts/Panel";
import { useSize } from "../parts/useSize";
import { useUnit } from "../state/preferences";
import { toggled } from "../state/url";
import type { Parents } from "./arrange";
import { type Entry, fitted, headed, type LaidOut, layOut } from "./layout";
import { Scroller } from "./Scroller";
import { Toolbar } from "./Toolbar";
import { FROM_THE_TOP, PAGE_SIZES, type TableSource, type TableState, useTable } from "./useTable";

interface Props<Row> extends TableSource<Row> {
  title: string;
  controls?: ReactNode;
  /** Shows a row's events on the timeline. */
  onLocate?: (row: Row, index: number) => unknown;
  /** Unless every row has events. */
  canLocate?: (row: Row) => boolean;
  /** Follows the table, and is about its marked row or, if that is not listed, its first. */
  details?: (row: Row) => ReactNode;
}

const MAX_ROWS_DRAWN = 100; // of more, only those in sight are
const SCROLLBAR = 12;
const LOCATE_WIDTH = 40;
const INDENT = 16;

const SIZE_OPTIONS = PAGE_SIZES.map((value) => ({
  value,
  label: value === "all" ? t("All") : t("{size} / page", { size: value }),
}));

/** A table that sorts, filters, pages and exports. */
export function DataTable<Row>({ title, controls, onLocate, canLocate, details, ...source }: Props<Row>) {
  const { id, rows, parents } = source;
  const table = useTable(source);
  const { marked, onPage } = table;
  const unit = useUnit();
  const [holder, { width }] = useSize();
  const isLong = onPage.length > MAX_ROWS_DRAWN;
  const markedPlace = useMemo(() => onPage.indexOf(marked ?? -1), [onPage, marked]);

  const laidOut = useMemo(
    () => table.visible.map((column, index) => layOut(column, rows, unit, index === 0)),
    [table.visible, rows, unit],
  );
  const locate = (index: number) => {
    table.change({ row: index }); // for the way back
    onLocate?.(rows[index] as Row, index);
  };
  const columns = fitted(
    onLocate ? [...laidOut, locator(locate, (index) => canLocate?.(rows[index] as Row) ?? true)] : laidOut,
    width - (isLong ? SCROLLBAR : 0),
  ).map((column, index) =>
    index > 0
      ? column
      : { ...(parents ? withBranches(column, parents, table) : column), fixed: "left" as const },
  );
  const headedColumns = headed(table.visible, columns, table.sort);

  const isMeasured = width > 0;
  useEffect(() => {
    if (marked === null || !isMeasured) return;
    const grid = document.getElementById(`table-${id}`);
    grid?.querySelector(".scroller, .marked")?.scrollIntoView({ block: "nearest" });
  }, [id, marked, isMeasured]);

  // Scrolling does not run this component again, so a row that stays in sight keeps its entry and its cells.
  const entryOf = remembering((key): Entry => ({ key }));
  const drawRows = (first: number, end: number) => (
    <Table<Entry>
      size="small"
      tableLayout="fixed"
      columns={headedColumns}
      dataSource={onPage.slice(first, end).map(entryOf)}
      pagination={false}
      showSorterTooltip={false}
      scroll={{ x: sum(columns.map((column) => column.width)) }}
      rowClassName={({ key }) => (key === marked ? "marked" : "")}
      locale={{ emptyText: t("No rows") }}
      onChange={(_page, _filters, sorter) => {
        const { columnKey, order } = [sorter].flat()[0] ?? {};
        table.change({ ...FROM_THE_TOP, sort: `${order === "descend" ? "-" : ""}${String(columnKey)}` });
      }}
    />
  );

  const detailed = rows[onPage[Math.max(0, markedPlace)] ?? -1];
  return (
    <>
      <Panel
        title={title}
        controls={
          <>
            {controls}
            <Toolbar id={id} table={table} />
          </>
        }
      >
        <div ref={holder} id={`table-${id}`} className="grid">
          {isMeasured &&
            (isLong ? (
              <Scroller label={title} total={onPage.length} reveal={markedPlace}>
                {drawRows}
              </Scroller>
            ) : (
              drawRows(0, onPage.length)
            ))}
        </div>
        <Pager table={table} />
      </Panel>
      {detailed && details?.(detailed)}
    </>
  );
}

function Pager<Row>({ table: { total, page, perPage, pageSize, change } }: { table: TableState<Row> }) {
  return (
    <div className="row pager">
      <span className="muted">{total === 1 ? t("1 row") : t("{count} rows", { count: fixed(total) })}</span>
      <Pagination
        size="small"
        hideOnSinglePage
        showSizeChanger={false}
        total={total}
        pageSize={perPage}
        current={page}
        onChange={(page) => change({ page })}
      />
      <Select
        size="small"
        aria-label={t("Rows per page")}
        popupMatchSelectWidth={false}
        options={SIZE_OPTIONS}
        value={pageSize}
        onChange={(size) => change({ size, page: null })}
      />
    </div>
  );
}

function remembering<T>(make: (key: number) => T): (key: number) => T {
  const made = new Map<number, T>();
  return (key) => made.get(key) ?? (made.set(key, make(key)).get(key) as T);
}

function locator(locate: (index: number) => void, canLocate: (index: number) => boolean): LaidOut {
  return {
    key: "locate",
    width: LOCATE_WIDTH,
    give: 0,
    fixed: "right",
    render: (_, { key }) =>
      canLocate(key) && (
        <button
          className="locate"
          aria-label={t("Show on the timeline")}
          title={t("Show on the timeline")}
          onClick={() => locate(key)}
        >
          <AimOutlined />
        </button>
      ),
  };
}

function withBranches<Row>(column: LaidOut, parents: Parents, table: TableState<Row>): LaidOut {
  const hasChildren = new Set(parents);
  const depthOf = (index: number | null | undefined): number =>
    typeof index === "number" ? 1 + depthOf(parents[index]) : -1;
  return {
    ...column,
    render: (value, entry, place) => {
      const isOpen = !table.closed.has(entry.key);
      return (
        <div className="branch" style={{ paddingLeft: INDENT * depthOf(entry.key) }}>
          <Button
            type="text"
            size="small"
            style={{ visibility: hasChildren.has(entry.key) ? "visible" : "hidden" }}
            icon={isOpen ? <CaretDownOutlined /> : <CaretRightOutlined />}
            aria-label={isOpen ? t("Collapse") : t("Expand")}
            aria-expanded={isOpen}
            disabled={table.isFiltered}
            onClick={() => table.change({ closed: toggled(table.params.closed, String(entry.key)) })}
          />
          {column.render?.(value, entry, place) as ReactNode}
        </div>
      );
    },
  };
}
