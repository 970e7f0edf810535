import type { CustomSeriesRenderItem } from "echarts";

import { HUE } from "../colors";
import { clamp, maxOf, timeWithUnit } from "../format";
import { useUnit } from "../state/preferences";
import { Chart } from "./Chart";
import { tooltip } from "./tooltip";

interface Props {
  /** What the times are. */
  label: string;
  rows: string[];
  columns: string[];
  /** By row, then by column. A cell without a time stays blank. */
  us: (number | undefined)[][];
  onClick: (column: number) => void;
}

const MIN_OPACITY = 0.06; // so that a cell of no time still shows

export function HeatMap({ label, rows, columns, us, onClick }: Props) {
  const unit = useUnit();
  const cells = us.flatMap((times, row) =>
    times.flatMap((time, column) => (time === undefined ? [] : [{ row, column, time }])),
  );
  const longest = maxOf(cells.map(({ time }) => time)) || 1;

  const renderItem: CustomSeriesRenderItem = ({ dataIndex }, api) => {
    const { row = 0, column = 0, time = 0 } = cells[dataIndex] ?? {};
    const [x = 0, y = 0] = api.coord([column, row]);
    const [width = 0, height = 0] = api.size?.([1, 1]) as number[];
    const gap = Math.min(width, height) > 5 ? 1 : 0;
    return {
      type: "rect",
      shape: { x: x - width / 2, y: y - height / 2, width: width - gap, height: height - gap },
      style: { fill: HUE.red, opacity: MIN_OPACITY + ((1 - MIN_OPACITY) * time) / longest },
    };
  };

  return (
    <Chart
      label={label}
      height={30 + clamp(28 * rows.length, 56, 448)}
      onClick={(cell) => onClick(cells[cell]?.column ?? 0)}
      option={{
        grid: { left: 4, right: 4, top: 4, bottom: 4 },
        xAxis: { type: "category", data: columns, splitLine: { show: false } },
        yAxis: {
          type: "category",
          data: rows,
          inverse: true,
          splitLine: { show: false },
          axisLabel: { width: 160, overflow: "truncate" },
        },
        tooltip: tooltip("item", (index) => {
          const { row = 0, column = 0, time = 0 } = cells[index] ?? {};
          return {
            title: [rows[row], columns[column]].join(" · "),
            lines: [{ label, value: timeWithUnit(time, unit) }],
          };
        }),
        series: { type: "custom", renderItem, data: cells.map(({ row, column }) => [column, row]) },
      }}
    />
  );
}
