/** What the server says of a file that it cannot read in full, in its own words and in Simplified Chinese. */
export const zhDamage = {
  "the file is truncated; the figures cover the {count} events before the cut. PyTorch writes device events last, so device times may be missing":
    "文件被截断，数据只包含截断前的 {count} 个事件。PyTorch 最后才写入设备事件，因此可能缺少设备耗时",
  "the text at its end is not part of the trace, and was ignored": "文件末尾的文本不属于跟踪数据，已忽略",
  "events with invalid JSON were repaired: {count}": "已修复 {count} 个 JSON 无效的事件",
  "events beyond repair were skipped: {count}": "已跳过 {count} 个无法修复的事件",
  "events with no usable time were skipped: {count}": "已跳过 {count} 个没有有效时间的事件",
  "events of phase {phases} were skipped: {count}": "已跳过 {count} 个阶段为 {phases} 的事件",
  "device events whose times the profiler lost were left out: {count}":
    "已略去 {count} 个被分析器丢失时间的设备事件",
  "device events of an impossible length were clipped: {count}": "已截短 {count} 个时长不合理的设备事件",
  "steps and calls that ran over later steps were clipped: {count}":
    "已截短 {count} 个延伸到后续步的步或调用",
  "it is a pickle and not a trace; --view snapshot reads an allocator's snapshot":
    "这是 pickle 文件而不是跟踪文件；分配器快照可用 --view snapshot 读取",
  "it is empty": "文件为空",
  "it is truncated before its first event": "文件在第一个事件之前被截断",
  'its JSON is truncated or broken before "traceEvents"': 'JSON 在 "traceEvents" 之前被截断或已损坏',
  "it is not a trace: it starts with {text}, not with a JSON object or array":
    "不是跟踪文件：它以 {text} 开头，而不是 JSON 对象或数组",
  'it is not a trace: it has no "traceEvents" list at the top level':
    '不是跟踪文件：顶层没有 "traceEvents" 列表',
  'it is not a trace: it has no "traceEvents", only keys such as {keys}':
    '不是跟踪文件：没有 "traceEvents"，只有 {keys} 等键',
  'it is not a trace: it has no "traceEvents"': '不是跟踪文件：没有 "traceEvents"',
  'it is not a trace: its list has no event with a "ph" that PyTorch writes':
    '不是跟踪文件：列表中没有 "ph" 为 PyTorch 所用取值的事件',
  "it is not a trace: over {count} items are not events": "不是跟踪文件：超过 {count} 项不是事件",
  "one of its JSON values is over {size} MiB": "有一个 JSON 值超过 {size} MiB",
  "it is a {archive} archive; unpack it, or compress it with gzip":
    "这是 {archive} 压缩包；请先解压，或改用 gzip 压缩",
  "the gzip data is corrupt ({cause}), so the figures may be wrong":
    "gzip 数据已损坏（{cause}），数据可能有误",
  "it holds {size} bytes, over the limit of {limit}; set TINYINFER_MAX_TRACE_BYTES to raise it":
    "文件有 {size} 字节，超过上限 {limit}；可通过 TINYINFER_MAX_TRACE_BYTES 提高上限",
  "it expands to at least {size} bytes, over the limit of {limit}; set TINYINFER_MAX_TRACE_BYTES to raise it":
    "解压后至少有 {size} 字节，超过上限 {limit}；可通过 TINYINFER_MAX_TRACE_BYTES 提高上限",
  "it is on course to expand to {size} bytes, over the limit of {limit}; set TINYINFER_MAX_TRACE_BYTES to raise it":
    "预计解压后有 {size} 字节，超过上限 {limit}；可通过 TINYINFER_MAX_TRACE_BYTES 提高上限",
  "it is cut short or damaged: {cause}": "文件被截断或已损坏：{cause}",
  "pickle data was truncated": "pickle 数据不完整",
  "it refers to {name}, and a snapshot holds only plain data": "文件引用了 {name}，而快照只应包含纯数据",
  "it is not a snapshot of PyTorch's allocator: {cause}": "不是 PyTorch 分配器的快照：{cause}",
  "it is over the limit of {limit} bytes; TINYINFER_MAX_SNAPSHOT_BYTES sets another":
    "文件超过 {limit} 字节的上限；可通过 TINYINFER_MAX_SNAPSHOT_BYTES 调整",
  "The snapshot has no history, so the peak is the moment at which it was taken. Call torch.cuda.memory._record_memory_history() first.":
    "快照没有历史记录，因此峰值即拍摄快照的时刻。请先调用 torch.cuda.memory._record_memory_history()。",
  "The segments do not fit the history, so these figures are the history's alone.":
    "内存段与历史记录不符，因此这些数据仅来自历史记录。",
  "A graph of {nodes} nodes has no operators, as no capture has its sequence of kernels and copies. Replays: {count}.":
    "一个含 {nodes} 个节点的图没有算子，因为没有哪次捕获具有相同的内核与拷贝序列。重放次数：{count}。",
  "A graph of {nodes} nodes has no operators, as it ran on several streams, in no known order. Replays: {count}.":
    "一个含 {nodes} 个节点的图没有算子，因为它在多个流上运行，顺序未知。重放次数：{count}。",
  "A graph of {nodes} nodes has no operators, as the captures of its length launch other kernels. Replays: {count}.":
    "一个含 {nodes} 个节点的图没有算子，因为长度相同的捕获启动的是其他内核。重放次数：{count}。",
  "A graph of {nodes} nodes has no operators, as captures of different operators fit. Replays: {count}.":
    "一个含 {nodes} 个节点的图没有算子，因为有多次算子不同的捕获都与之相符。重放次数：{count}。",
  "A graph of {nodes} nodes has no shapes, as captures of several sizes fit. Replays: {count}.":
    "一个含 {nodes} 个节点的图没有形状，因为有多种尺寸的捕获都与之相符。重放次数：{count}。",
};
