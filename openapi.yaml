# The viewer's routes. After changing one, run `make page` and review this file's diff.
openapi: 3.1.0
info: {title: tinyinfer viewer, version: '1', description: 'Times are microseconds (_us) or nanoseconds
    (_ns), and points in time count from a trace''s first event. An event, a lane and a table''s row are
    each known by an index, which holds while the file does. Inside TensorBoard, the paths are below /data/plugin/tinyinfer.'}
paths:
  /api/runs:
    get:
      operationId: runs
      summary: Every trace in the log folder. Ask again to see new ones.
      parameters: []
      responses:
        '200':
          description: The answer.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Runs'}
        '202': {$ref: '#/components/responses/Loading'}
        4XX: {$ref: '#/components/responses/Failure'}
  /api/summary:
    get:
      operationId: summary
      summary: What a trace holds and lacks.
      parameters:
      - name: run
        in: query
        required: true
        schema: {type: string}
      - name: worker
        in: query
        required: true
        schema: {type: string}
      - name: span
        in: query
        required: true
        schema: {type: string}
      - name: step_name
        in: query
        required: false
        schema: {type: string}
      - name: steps
        in: query
        required: false
        schema: {type: string, pattern: '^(-?[0-9]{1,9})?:(-?[0-9]{1,9})?$'}
      - name: within
        in: query
        required: false
        schema: {type: string}
      - name: file
        in: query
        required: false
        schema: {type: string}
      - name: rank
        in: query
        required: false
        schema: {type: string}
      - name: capture
        in: query
        required: false
        schema: {type: string}
      responses:
        '200':
          description: The answer.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Summary'}
        '202': {$ref: '#/components/responses/Loading'}
        4XX: {$ref: '#/components/responses/Failure'}
  /api/contents:
    get:
      operationId: contents
      summary: Whether a file holds several ranks, or graphs without operators.
      parameters:
      - name: run
        in: query
        required: true
        schema: {type: string}
      - name: worker
        in: query
        required: true
        schema: {type: string}
      - name: span
        in: query
        required: true
        schema: {type: string}
      - name: step_name
        in: query
        required: false
        schema: {type: string}
      - name: steps
        in: query
        required: false
        schema: {type: string, pattern: '^(-?[0-9]{1,9})?:(-?[0-9]{1,9})?$'}
      - name: within
        in: query
        required: false
        schema: {type: string}
      - name: file
        in: query
        required: false
        schema: {type: string}
      - name: rank
        in: query
        required: false
        schema: {type: string}
      - name: capture
        in: query
        required: false
        schema: {type: string}
      responses:
        '200':
          description: The answer.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Contents'}
        '202': {$ref: '#/components/responses/Loading'}
        4XX: {$ref: '#/components/responses/Failure'}
  /api/choices:
    get:
      operationId: choices
      summary: What `steps`, `within` and `step_name` can choose from.
      parameters:
      - name: run
        in: query
        required: true
        schema: {type: string}
      - name: worker
        in: query
        required: true
        schema: {type: string}
      - name: span
        in: query
        required: true
        schema: {type: string}
      - name: step_name
        in: query
        required: false
        schema: {type: string}
      - name: steps
        in: query
        required: false
        schema: {type: string, pattern: '^(-?[0-9]{1,9})?:(-?[0-9]{1,9})?$'}
      - name: within
        in: query
        required: false
        schema: {type: string}
      - name: file
        in: query
        required: false
        schema: {type: string}
      - name: rank
        in: query
        required: false
        schema: {type: string}
      - name: capture
        in: query
        required: false
        schema: {type: string}
      responses:
        '200':
          description: The answer.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Choices'}
        '202': {$ref: '#/components/responses/Loading'}
        4XX: {$ref: '#/components/responses/Failure'}
  /api/overview:
    get:
      operationId: overview
      summary: Steps, devices, idle time and advice.
      parameters:
      - name: run
        in: query
        required: true
        schema: {type: string}
      - name: worker
        in: query
        required: true
        schema: {type: string}
      - name: span
        in: query
        required: true
        schema: {type: string}
      - name: step_name
        in: query
        required: false
        schema: {type: string}
      - name: steps
        in: query
        required: false
        schema: {type: string, pattern: '^(-?[0-9]{1,9})?:(-?[0-9]{1,9})?$'}
      - name: within
        in: query
        required: false
        schema: {type: string}
      - name: file
        in: query
        required: false
        schema: {type: string}
      - name: rank
        in: query
        required: false
        schema: {type: string}
      - name: capture
        in: query
        required: false
        schema: {type: string}
      responses:
        '200':
          description: The answer.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Overview'}
        '202': {$ref: '#/components/responses/Loading'}
        4XX: {$ref: '#/components/responses/Failure'}
  /api/gaps:
    get:
      operationId: gaps
      summary: The longest stretches in which a device ran no kernel.
      parameters:
      - name: run
        in: query
        required: true
        schema: {type: string}
      - name: worker
        in: query
        required: true
        schema: {type: string}
      - name: span
        in: query
        required: true
        schema: {type: string}
      - name: step_name
        in: query
        required: false
        schema: {type: string}
      - name: steps
        in: query
        required: false
        schema: {type: string, pattern: '^(-?[0-9]{1,9})?:(-?[0-9]{1,9})?$'}
      - name: within
        in: query
        required: false
        schema: {type: string}
      - name: file
        in: query
        required: false
        schema: {type: string}
      - name: rank
        in: query
        required: false
        schema: {type: string}
      - name: capture
        in: query
        required: false
        schema: {type: string}
      responses:
        '200':
          description: The answer.
          content:
            application/json:
              schema:
                type: array
                items: {$ref: '#/components/schemas/GapRow'}
        '202': {$ref: '#/components/responses/Loading'}
        4XX: {$ref: '#/components/responses/Failure'}
  /api/critical-path:
    get:
      operationId: critical_path
      summary: What the steps wait for, and what they would take if some of that were scaled.
      parameters:
      - name: run
        in: query
        required: true
        schema: {type: string}
      - name: worker
        in: query
        required: true
        schema: {type: string}
      - name: span
        in: query
        required: true
        schema: {type: string}
      - name: what_if
        in: query
        required: false
        schema:
          type: array
          items: {type: string, pattern: '=[0-9]+(\.[0-9]+)?$'}
          default: []
      - name: step_name
        in: query
        required: false
        schema: {type: string}
      - name: steps
        in: query
        required: false
        schema: {type: string, pattern: '^(-?[0-9]{1,9})?:(-?[0-9]{1,9})?$'}
      - name: within
        in: query
        required: false
        schema: {type: string}
      - name: file
        in: query
        required: false
        schema: {type: string}
      - name: rank
        in: query
        required: false
        schema: {type: string}
      - name: capture
        in: query
        required: false
        schema: {type: string}
      responses:
        '200':
          description: The answer.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/CriticalPath'}
        '202': {$ref: '#/components/responses/Loading'}
        4XX: {$ref: '#/components/responses/Failure'}
  /api/operators:
    get:
      operationId: operators
      summary: Time by operator.
      parameters:
      - name: run
        in: query
        required: true
        schema: {type: string}
      - name: worker
        in: query
        required: true
        schema: {type: string}
      - name: span
        in: query
        required: true
        schema: {type: string}
      - name: by
        in: query
        required: false
        schema:
          enum: [name, shape]
          default: name
      - name: step_name
        in: query
        required: false
        schema: {type: string}
      - name: steps
        in: query
        required: false
        schema: {type: string, pattern: '^(-?[0-9]{1,9})?:(-?[0-9]{1,9})?$'}
      - name: within
        in: query
        required: false
        schema: {type: string}
      - name: file
        in: query
        required: false
        schema: {type: string}
      - name: rank
        in: query
        required: false
        schema: {type: string}
      - name: capture
        in: query
        required: false
        schema: {type: string}
      responses:
        '200':
          description: The answer.
          content:
            application/json:
              schema:
                type: array
                items: {$ref: '#/components/schemas/OperatorRow'}
        '202': {$ref: '#/components/responses/Loading'}
        4XX: {$ref: '#/components/responses/Failure'}
  /api/call-stacks:
    get:
      operationId: call_stacks
      summary: The time of one operator, with one input shape or any, by where it was called from.
      parameters:
      - name: run
        in: query
        required: true
        schema: {type: string}
      - name: worker
        in: query
        required: true
        schema: {type: string}
      - name: span
        in: query
        required: true
        schema: {type: string}
      - name: name
        in: query
        required: true
        schema: {type: string}
      - name: shape
        in: query
        required: false
        schema: {type: string}
      - name: step_name
        in: query
        required: false
        schema: {type: string}
      - name: steps
        in: query
        required: false
        schema: {type: string, pattern: '^(-?[0-9]{1,9})?:(-?[0-9]{1,9})?$'}
      - name: within
        in: query
        required: false
        schema: {type: string}
      - name: file
        in: query
        required: false
        schema: {type: string}
      - name: rank
        in: query
        required: false
        schema: {type: string}
      - name: capture
        in: query
        required: false
        schema: {type: string}
      responses:
        '200':
          description: The answer.
          content:
            application/json:
              schema:
                type: array
                items: {$ref: '#/components/schemas/CallStack'}
        '202': {$ref: '#/components/responses/Loading'}
        4XX: {$ref: '#/components/responses/Failure'}
  /api/annotations:
    get:
      operationId: annotations
      summary: Time by named range.
      parameters:
      - name: run
        in: query
        required: true
        schema: {type: string}
      - name: worker
        in: query
        required: true
        schema: {type: string}
      - name: span
        in: query
        required: true
        schema: {type: string}
      - name: step_name
        in: query
        required: false
        schema: {type: string}
      - name: steps
        in: query
        required: false
        schema: {type: string, pattern: '^(-?[0-9]{1,9})?:(-?[0-9]{1,9})?$'}
      - name: within
        in: query
        required: false
        schema: {type: string}
      - name: file
        in: query
        required: false
        schema: {type: string}
      - name: rank
        in: query
        required: false
        schema: {type: string}
      - name: capture
        in: query
        required: false
        schema: {type: string}
      responses:
        '200':
          description: The answer.
          content:
            application/json:
              schema:
                type: array
                items: {$ref: '#/components/schemas/AnnotationRow'}
        '202': {$ref: '#/components/responses/Loading'}
        4XX: {$ref: '#/components/responses/Failure'}
  /api/kernels:
    get:
      operationId: kernels
      summary: Time by kernel.
      parameters:
      - name: run
        in: query
        required: true
        schema: {type: string}
      - name: worker
        in: query
        required: true
        schema: {type: string}
      - name: span
        in: query
        required: true
        schema: {type: string}
      - name: by
        in: query
        required: false
        schema:
          enum: [launch, name, short_name]
          default: name
      - name: step_name
        in: query
        required: false
        schema: {type: string}
      - name: steps
        in: query
        required: false
        schema: {type: string, pattern: '^(-?[0-9]{1,9})?:(-?[0-9]{1,9})?$'}
      - name: within
        in: query
        required: false
        schema: {type: string}
      - name: file
        in: query
        required: false
        schema: {type: string}
      - name: rank
        in: query
        required: false
        schema: {type: string}
      - name: capture
        in: query
        required: false
        schema: {type: string}
      responses:
        '200':
          description: The answer.
          content:
            application/json:
              schema:
                type: array
                items: {$ref: '#/components/schemas/KernelRow'}
        '202': {$ref: '#/components/responses/Loading'}
        4XX: {$ref: '#/components/responses/Failure'}
  /api/shader:
    get:
      operationId: shader
      summary: The source that the `shader` of a launch in a tinyinfer trace refers to.
      parameters:
      - name: run
        in: query
        required: true
        schema: {type: string}
      - name: worker
        in: query
        required: true
        schema: {type: string}
      - name: span
        in: query
        required: true
        schema: {type: string}
      - name: shader
        in: query
        required: true
        schema: {type: integer, minimum: 0, exclusiveMaximum: 2147483648}
      - name: step_name
        in: query
        required: false
        schema: {type: string}
      - name: steps
        in: query
        required: false
        schema: {type: string, pattern: '^(-?[0-9]{1,9})?:(-?[0-9]{1,9})?$'}
      - name: within
        in: query
        required: false
        schema: {type: string}
      - name: file
        in: query
        required: false
        schema: {type: string}
      - name: rank
        in: query
        required: false
        schema: {type: string}
      - name: capture
        in: query
        required: false
        schema: {type: string}
      responses:
        '200':
          description: The answer.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Shader'}
        '202': {$ref: '#/components/responses/Loading'}
        4XX: {$ref: '#/components/responses/Failure'}
  /api/roofline:
    get:
      operationId: roofline
      summary: Arithmetic against memory traffic, for the work whose FLOPs are known.
      parameters:
      - name: run
        in: query
        required: true
        schema: {type: string}
      - name: worker
        in: query
        required: true
        schema: {type: string}
      - name: span
        in: query
        required: true
        schema: {type: string}
      - name: peak_flops
        in: query
        required: false
        schema: {type: number, minimum: 1, maximum: 1.0e+30}
      - name: peak_bandwidth
        in: query
        required: false
        schema: {type: number, minimum: 1, maximum: 1.0e+30}
      - name: step_name
        in: query
        required: false
        schema: {type: string}
      - name: steps
        in: query
        required: false
        schema: {type: string, pattern: '^(-?[0-9]{1,9})?:(-?[0-9]{1,9})?$'}
      - name: within
        in: query
        required: false
        schema: {type: string}
      - name: file
        in: query
        required: false
        schema: {type: string}
      - name: rank
        in: query
        required: false
        schema: {type: string}
      - name: capture
        in: query
        required: false
        schema: {type: string}
      responses:
        '200':
          description: The answer.
          content:
            application/json:
              schema:
                type: array
                items: {$ref: '#/components/schemas/RooflineRow'}
        '202': {$ref: '#/components/responses/Loading'}
        4XX: {$ref: '#/components/responses/Failure'}
  /api/roofs:
    get:
      operationId: roofs
      summary: What the roofline covers, and the ceilings of a PyTorch trace's card.
      parameters:
      - name: run
        in: query
        required: true
        schema: {type: string}
      - name: worker
        in: query
        required: true
        schema: {type: string}
      - name: span
        in: query
        required: true
        schema: {type: string}
      - name: step_name
        in: query
        required: false
        schema: {type: string}
      - name: steps
        in: query
        required: false
        schema: {type: string, pattern: '^(-?[0-9]{1,9})?:(-?[0-9]{1,9})?$'}
      - name: within
        in: query
        required: false
        schema: {type: string}
      - name: file
        in: query
        required: false
        schema: {type: string}
      - name: rank
        in: query
        required: false
        schema: {type: string}
      - name: capture
        in: query
        required: false
        schema: {type: string}
      responses:
        '200':
          description: The answer.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Roofs'}
        '202': {$ref: '#/components/responses/Loading'}
        4XX: {$ref: '#/components/responses/Failure'}
  /api/memory:
    get:
      operationId: memory
      summary: The memory curve, and allocations by operator, of a device in a range of time.
      parameters:
      - name: run
        in: query
        required: true
        schema: {type: string}
      - name: worker
        in: query
        required: true
        schema: {type: string}
      - name: span
        in: query
        required: true
        schema: {type: string}
      - name: device
        in: query
        required: false
        schema: {type: string}
      - name: start_us
        in: query
        required: false
        schema: {type: number, minimum: 0, maximum: 1.0e+16}
      - name: end_us
        in: query
        required: false
        schema: {type: number, minimum: 0, maximum: 1.0e+16}
      - name: step_name
        in: query
        required: false
        schema: {type: string}
      - name: steps
        in: query
        required: false
        schema: {type: string, pattern: '^(-?[0-9]{1,9})?:(-?[0-9]{1,9})?$'}
      - name: within
        in: query
        required: false
        schema: {type: string}
      - name: file
        in: query
        required: false
        schema: {type: string}
      - name: rank
        in: query
        required: false
        schema: {type: string}
      - name: capture
        in: query
        required: false
        schema: {type: string}
      responses:
        '200':
          description: The answer.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Memory'}
        '202': {$ref: '#/components/responses/Loading'}
        4XX: {$ref: '#/components/responses/Failure'}
  /api/allocations:
    get:
      operationId: allocations
      summary: The blocks of a device's memory that were alive in a range of time, or the `largest` of
        them.
      parameters:
      - name: run
        in: query
        required: true
        schema: {type: string}
      - name: worker
        in: query
        required: true
        schema: {type: string}
      - name: span
        in: query
        required: true
        schema: {type: string}
      - name: device
        in: query
        required: false
        schema: {type: string}
      - name: start_us
        in: query
        required: false
        schema: {type: number, minimum: 0, maximum: 1.0e+16}
      - name: end_us
        in: query
        required: false
        schema: {type: number, minimum: 0, maximum: 1.0e+16}
      - name: largest
        in: query
        required: false
        schema: {type: integer, minimum: 0, exclusiveMaximum: 2147483648}
      - name: step_name
        in: query
        required: false
        schema: {type: string}
      - name: steps
        in: query
        required: false
        schema: {type: string, pattern: '^(-?[0-9]{1,9})?:(-?[0-9]{1,9})?$'}
      - name: within
        in: query
        required: false
        schema: {type: string}
      - name: file
        in: query
        required: false
        schema: {type: string}
      - name: rank
        in: query
        required: false
        schema: {type: string}
      - name: capture
        in: query
        required: false
        schema: {type: string}
      responses:
        '200':
          description: The answer.
          content:
            application/json:
              schema:
                type: array
                items: {$ref: '#/components/schemas/AllocationRow'}
        '202': {$ref: '#/components/responses/Loading'}
        4XX: {$ref: '#/components/responses/Failure'}
  /api/memory-peak:
    get:
      operationId: memory_peak
      summary: What is alive at a device's peak, by operator.
      parameters:
      - name: run
        in: query
        required: true
        schema: {type: string}
      - name: worker
        in: query
        required: true
        schema: {type: string}
      - name: span
        in: query
        required: true
        schema: {type: string}
      - name: device
        in: query
        required: false
        schema: {type: string}
      - name: step_name
        in: query
        required: false
        schema: {type: string}
      - name: steps
        in: query
        required: false
        schema: {type: string, pattern: '^(-?[0-9]{1,9})?:(-?[0-9]{1,9})?$'}
      - name: within
        in: query
        required: false
        schema: {type: string}
      - name: file
        in: query
        required: false
        schema: {type: string}
      - name: rank
        in: query
        required: false
        schema: {type: string}
      - name: capture
        in: query
        required: false
        schema: {type: string}
      responses:
        '200':
          description: The answer.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/MemoryPeak'}
        '202': {$ref: '#/components/responses/Loading'}
        4XX: {$ref: '#/components/responses/Failure'}
  /api/snapshot:
    get:
      operationId: snapshot
      summary: Allocations over time and at the peak, by stack. By default, of the device with the highest
        peak.
      parameters:
      - name: run
        in: query
        required: true
        schema: {type: string}
      - name: worker
        in: query
        required: true
        schema: {type: string}
      - name: span
        in: query
        required: true
        schema: {type: string}
      - name: device
        in: query
        required: false
        schema: {type: integer, minimum: 0, exclusiveMaximum: 2147483648}
      responses:
        '200':
          description: The answer.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/SnapshotView'}
        '202': {$ref: '#/components/responses/Loading'}
        4XX: {$ref: '#/components/responses/Failure'}
  /api/modules:
    get:
      operationId: modules
      summary: Time by module, in the tree's order.
      parameters:
      - name: run
        in: query
        required: true
        schema: {type: string}
      - name: worker
        in: query
        required: true
        schema: {type: string}
      - name: span
        in: query
        required: true
        schema: {type: string}
      - name: step_name
        in: query
        required: false
        schema: {type: string}
      - name: steps
        in: query
        required: false
        schema: {type: string, pattern: '^(-?[0-9]{1,9})?:(-?[0-9]{1,9})?$'}
      - name: within
        in: query
        required: false
        schema: {type: string}
      - name: file
        in: query
        required: false
        schema: {type: string}
      - name: rank
        in: query
        required: false
        schema: {type: string}
      - name: capture
        in: query
        required: false
        schema: {type: string}
      responses:
        '200':
          description: The answer.
          content:
            application/json:
              schema:
                type: array
                items: {$ref: '#/components/schemas/ModuleRow'}
        '202': {$ref: '#/components/responses/Loading'}
        4XX: {$ref: '#/components/responses/Failure'}
  /api/outline:
    get:
      operationId: outline
      summary: The main thread's stages over time. Of very many, the longest.
      parameters:
      - name: run
        in: query
        required: true
        schema: {type: string}
      - name: worker
        in: query
        required: true
        schema: {type: string}
      - name: span
        in: query
        required: true
        schema: {type: string}
      - name: step_name
        in: query
        required: false
        schema: {type: string}
      - name: steps
        in: query
        required: false
        schema: {type: string, pattern: '^(-?[0-9]{1,9})?:(-?[0-9]{1,9})?$'}
      - name: within
        in: query
        required: false
        schema: {type: string}
      - name: file
        in: query
        required: false
        schema: {type: string}
      - name: rank
        in: query
        required: false
        schema: {type: string}
      - name: capture
        in: query
        required: false
        schema: {type: string}
      responses:
        '200':
          description: The answer.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Outline'}
        '202': {$ref: '#/components/responses/Loading'}
        4XX: {$ref: '#/components/responses/Failure'}
  /api/tracks:
    get:
      operationId: tracks
      summary: The timeline's extent, its threads and streams, and its counters.
      parameters:
      - name: run
        in: query
        required: true
        schema: {type: string}
      - name: worker
        in: query
        required: true
        schema: {type: string}
      - name: span
        in: query
        required: true
        schema: {type: string}
      - name: step_name
        in: query
        required: false
        schema: {type: string}
      - name: steps
        in: query
        required: false
        schema: {type: string, pattern: '^(-?[0-9]{1,9})?:(-?[0-9]{1,9})?$'}
      - name: within
        in: query
        required: false
        schema: {type: string}
      - name: file
        in: query
        required: false
        schema: {type: string}
      - name: rank
        in: query
        required: false
        schema: {type: string}
      - name: capture
        in: query
        required: false
        schema: {type: string}
      responses:
        '200':
          description: The answer.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Tracks'}
        '202': {$ref: '#/components/responses/Loading'}
        4XX: {$ref: '#/components/responses/Failure'}
  /api/timeline:
    get:
      operationId: timeline
      summary: 'What to draw in these lanes for a range of time: at most about two bars a pixel.'
      parameters:
      - name: run
        in: query
        required: true
        schema: {type: string}
      - name: worker
        in: query
        required: true
        schema: {type: string}
      - name: span
        in: query
        required: true
        schema: {type: string}
      - name: step_name
        in: query
        required: false
        schema: {type: string}
      - name: steps
        in: query
        required: false
        schema: {type: string, pattern: '^(-?[0-9]{1,9})?:(-?[0-9]{1,9})?$'}
      - name: within
        in: query
        required: false
        schema: {type: string}
      - name: file
        in: query
        required: false
        schema: {type: string}
      - name: rank
        in: query
        required: false
        schema: {type: string}
      - name: capture
        in: query
        required: false
        schema: {type: string}
      - name: search
        in: query
        required: false
        schema: {type: string}
      - name: name
        in: query
        required: false
        schema: {type: string}
      - name: table
        in: query
        required: false
        schema:
          enum: [annotations, collectives, idle, 'kernels:launch', 'kernels:name', 'kernels:short_name',
            modules, 'operators:name', 'operators:shape', 'operators:shape+stack', 'operators:stack',
            roofline]
      - name: row
        in: query
        required: false
        schema: {type: integer, minimum: 0, exclusiveMaximum: 2147483648, default: 0}
      - name: from_ns
        in: query
        required: false
        schema: {type: integer, minimum: 0, exclusiveMaximum: 4611686018427387904, default: 0}
      - name: to_ns
        in: query
        required: false
        schema: {type: integer, minimum: 0, exclusiveMaximum: 4611686018427387904}
      - name: critical
        in: query
        required: false
        schema: {type: boolean, default: false}
      - name: start_ns
        in: query
        required: true
        schema: {type: integer, minimum: 0, exclusiveMaximum: 4611686018427387904}
      - name: end_ns
        in: query
        required: true
        schema: {type: integer, minimum: 0, exclusiveMaximum: 4611686018427387904}
      - name: pixels
        in: query
        required: true
        schema: {type: integer, minimum: 1, maximum: 16384}
      - name: lanes
        in: query
        required: false
        schema:
          type: array
          items: {type: integer, minimum: 0, exclusiveMaximum: 2147483648}
          default: []
      - name: flows
        in: query
        required: false
        schema:
          type: array
          items:
            enum: [backward, launch]
          default: []
      responses:
        '200':
          description: The answer.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Viewport'}
        '202': {$ref: '#/components/responses/Loading'}
        4XX: {$ref: '#/components/responses/Failure'}
  /api/totals:
    get:
      operationId: totals
      summary: Calls and time by name, of the chosen part. An event counts as far as it lies inside the
        range.
      parameters:
      - name: run
        in: query
        required: true
        schema: {type: string}
      - name: worker
        in: query
        required: true
        schema: {type: string}
      - name: span
        in: query
        required: true
        schema: {type: string}
      - name: start_ns
        in: query
        required: true
        schema: {type: integer, minimum: 0, exclusiveMaximum: 4611686018427387904}
      - name: end_ns
        in: query
        required: true
        schema: {type: integer, minimum: 0, exclusiveMaximum: 4611686018427387904}
      - name: step_name
        in: query
        required: false
        schema: {type: string}
      - name: steps
        in: query
        required: false
        schema: {type: string, pattern: '^(-?[0-9]{1,9})?:(-?[0-9]{1,9})?$'}
      - name: within
        in: query
        required: false
        schema: {type: string}
      - name: file
        in: query
        required: false
        schema: {type: string}
      - name: rank
        in: query
        required: false
        schema: {type: string}
      - name: capture
        in: query
        required: false
        schema: {type: string}
      responses:
        '200':
          description: The answer.
          content:
            application/json:
              schema:
                type: array
                items: {$ref: '#/components/schemas/TotalRow'}
        '202': {$ref: '#/components/responses/Loading'}
        4XX: {$ref: '#/components/responses/Failure'}
  /api/event:
    get:
      operationId: event
      summary: All that is known of an event, and where it and the events that it is tied to are.
      parameters:
      - name: run
        in: query
        required: true
        schema: {type: string}
      - name: worker
        in: query
        required: true
        schema: {type: string}
      - name: span
        in: query
        required: true
        schema: {type: string}
      - name: event
        in: query
        required: true
        schema: {type: integer, minimum: 0, exclusiveMaximum: 2147483648}
      - name: step_name
        in: query
        required: false
        schema: {type: string}
      - name: steps
        in: query
        required: false
        schema: {type: string, pattern: '^(-?[0-9]{1,9})?:(-?[0-9]{1,9})?$'}
      - name: within
        in: query
        required: false
        schema: {type: string}
      - name: file
        in: query
        required: false
        schema: {type: string}
      - name: rank
        in: query
        required: false
        schema: {type: string}
      - name: capture
        in: query
        required: false
        schema: {type: string}
      responses:
        '200':
          description: The answer.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Event'}
        '202': {$ref: '#/components/responses/Loading'}
        4XX: {$ref: '#/components/responses/Failure'}
  /api/match:
    get:
      operationId: match
      summary: How many events a search, a name or a table's row stands for, and one of them, counted
        in time.
      parameters:
      - name: run
        in: query
        required: true
        schema: {type: string}
      - name: worker
        in: query
        required: true
        schema: {type: string}
      - name: span
        in: query
        required: true
        schema: {type: string}
      - name: step_name
        in: query
        required: false
        schema: {type: string}
      - name: steps
        in: query
        required: false
        schema: {type: string, pattern: '^(-?[0-9]{1,9})?:(-?[0-9]{1,9})?$'}
      - name: within
        in: query
        required: false
        schema: {type: string}
      - name: file
        in: query
        required: false
        schema: {type: string}
      - name: rank
        in: query
        required: false
        schema: {type: string}
      - name: capture
        in: query
        required: false
        schema: {type: string}
      - name: search
        in: query
        required: false
        schema: {type: string}
      - name: name
        in: query
        required: false
        schema: {type: string}
      - name: table
        in: query
        required: false
        schema:
          enum: [annotations, collectives, idle, 'kernels:launch', 'kernels:name', 'kernels:short_name',
            modules, 'operators:name', 'operators:shape', 'operators:shape+stack', 'operators:stack',
            roofline]
      - name: row
        in: query
        required: false
        schema: {type: integer, minimum: 0, exclusiveMaximum: 2147483648, default: 0}
      - name: from_ns
        in: query
        required: false
        schema: {type: integer, minimum: 0, exclusiveMaximum: 4611686018427387904, default: 0}
      - name: to_ns
        in: query
        required: false
        schema: {type: integer, minimum: 0, exclusiveMaximum: 4611686018427387904}
      - name: critical
        in: query
        required: false
        schema: {type: boolean, default: false}
      - name: index
        in: query
        required: false
        schema: {type: integer, minimum: 0, exclusiveMaximum: 2147483648, default: 0}
      - name: near_ns
        in: query
        required: false
        schema: {type: integer, minimum: 0, exclusiveMaximum: 4611686018427387904}
      - name: longest
        in: query
        required: false
        schema: {type: boolean, default: false}
      responses:
        '200':
          description: The answer.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Match'}
        '202': {$ref: '#/components/responses/Loading'}
        4XX: {$ref: '#/components/responses/Failure'}
  /api/row:
    get:
      operationId: row
      summary: The row of a table that counts an event.
      parameters:
      - name: run
        in: query
        required: true
        schema: {type: string}
      - name: worker
        in: query
        required: true
        schema: {type: string}
      - name: span
        in: query
        required: true
        schema: {type: string}
      - name: event
        in: query
        required: true
        schema: {type: integer, minimum: 0, exclusiveMaximum: 2147483648}
      - name: table
        in: query
        required: true
        schema:
          enum: [annotations, collectives, idle, 'kernels:launch', 'kernels:name', 'kernels:short_name',
            modules, 'operators:name', 'operators:shape', 'operators:shape+stack', 'operators:stack',
            roofline]
      - name: step_name
        in: query
        required: false
        schema: {type: string}
      - name: steps
        in: query
        required: false
        schema: {type: string, pattern: '^(-?[0-9]{1,9})?:(-?[0-9]{1,9})?$'}
      - name: within
        in: query
        required: false
        schema: {type: string}
      - name: file
        in: query
        required: false
        schema: {type: string}
      - name: rank
        in: query
        required: false
        schema: {type: string}
      - name: capture
        in: query
        required: false
        schema: {type: string}
      responses:
        '200':
          description: The answer.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/RowIndex'}
        '202': {$ref: '#/components/responses/Loading'}
        4XX: {$ref: '#/components/responses/Failure'}
  /api/distributed:
    get:
      operationId: distributed
      summary: Computation, communication and stragglers across the workers of one span.
      parameters:
      - name: run
        in: query
        required: true
        schema: {type: string}
      - name: span
        in: query
        required: true
        schema: {type: string}
      - name: step_name
        in: query
        required: false
        schema: {type: string}
      - name: steps
        in: query
        required: false
        schema: {type: string, pattern: '^(-?[0-9]{1,9})?:(-?[0-9]{1,9})?$'}
      - name: within
        in: query
        required: false
        schema: {type: string}
      responses:
        '200':
          description: The answer.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Distributed'}
        '202': {$ref: '#/components/responses/Loading'}
        4XX: {$ref: '#/components/responses/Failure'}
  /api/diff:
    get:
      operationId: diff
      summary: What changed from one trace to another, in the mean step or in total.
      parameters:
      - name: run
        in: query
        required: true
        schema: {type: string}
      - name: worker
        in: query
        required: true
        schema: {type: string}
      - name: span
        in: query
        required: true
        schema: {type: string}
      - name: per_step
        in: query
        required: false
        schema: {type: boolean, default: true}
      - name: kernels_by
        in: query
        required: false
        schema:
          enum: [name, short_name]
          default: short_name
      - name: step_name
        in: query
        required: false
        schema: {type: string}
      - name: steps
        in: query
        required: false
        schema: {type: string, pattern: '^(-?[0-9]{1,9})?:(-?[0-9]{1,9})?$'}
      - name: within
        in: query
        required: false
        schema: {type: string}
      - name: file
        in: query
        required: false
        schema: {type: string}
      - name: rank
        in: query
        required: false
        schema: {type: string}
      - name: capture
        in: query
        required: false
        schema: {type: string}
      - name: other_run
        in: query
        required: true
        schema: {type: string}
      - name: other_worker
        in: query
        required: true
        schema: {type: string}
      - name: other_span
        in: query
        required: true
        schema: {type: string}
      - name: other_file
        in: query
        required: false
        schema: {type: string}
      - name: other_rank
        in: query
        required: false
        schema: {type: string}
      - name: other_capture
        in: query
        required: false
        schema: {type: string}
      - name: other_step_name
        in: query
        required: false
        schema: {type: string}
      - name: other_steps
        in: query
        required: false
        schema: {type: string, pattern: '^(-?[0-9]{1,9})?:(-?[0-9]{1,9})?$'}
      - name: other_within
        in: query
        required: false
        schema: {type: string}
      responses:
        '200':
          description: The answer.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Diff'}
        '202': {$ref: '#/components/responses/Loading'}
        4XX: {$ref: '#/components/responses/Failure'}
  /api/diff-stage:
    get:
      operationId: diff_stage
      summary: One level of two traces' paired outlines, in totals.
      parameters:
      - name: run
        in: query
        required: true
        schema: {type: string}
      - name: worker
        in: query
        required: true
        schema: {type: string}
      - name: span
        in: query
        required: true
        schema: {type: string}
      - name: path
        in: query
        required: false
        schema:
          type: array
          items: {type: integer, minimum: 0, exclusiveMaximum: 2147483648}
          default: []
      - name: step_name
        in: query
        required: false
        schema: {type: string}
      - name: steps
        in: query
        required: false
        schema: {type: string, pattern: '^(-?[0-9]{1,9})?:(-?[0-9]{1,9})?$'}
      - name: within
        in: query
        required: false
        schema: {type: string}
      - name: file
        in: query
        required: false
        schema: {type: string}
      - name: rank
        in: query
        required: false
        schema: {type: string}
      - name: capture
        in: query
        required: false
        schema: {type: string}
      - name: other_run
        in: query
        required: true
        schema: {type: string}
      - name: other_worker
        in: query
        required: true
        schema: {type: string}
      - name: other_span
        in: query
        required: true
        schema: {type: string}
      - name: other_file
        in: query
        required: false
        schema: {type: string}
      - name: other_rank
        in: query
        required: false
        schema: {type: string}
      - name: other_capture
        in: query
        required: false
        schema: {type: string}
      - name: other_step_name
        in: query
        required: false
        schema: {type: string}
      - name: other_steps
        in: query
        required: false
        schema: {type: string, pattern: '^(-?[0-9]{1,9})?:(-?[0-9]{1,9})?$'}
      - name: other_within
        in: query
        required: false
        schema: {type: string}
      responses:
        '200':
          description: The answer.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/DiffStage'}
        '202': {$ref: '#/components/responses/Loading'}
        4XX: {$ref: '#/components/responses/Failure'}
components:
  responses:
    Loading:
      description: A trace is being loaded. Ask again.
      content:
        application/json:
          schema: {$ref: '#/components/schemas/Loading'}
    Failure:
      description: '400: a bad parameter. 403: an unknown Host. 404: no such trace. 422: the file cannot
        be loaded.'
      content:
        application/json:
          schema: {$ref: '#/components/schemas/Failure'}
  schemas:
    Advice:
      description: '`text` is English. The other fields are enough to say the same in another language.'
      type: object
      properties:
        topic:
          enum: [communication, compilation, data_parallel, dataloader, host, host_unnamed, launch, launch_beside_graphs,
            launch_compiled, memory, nccl, outliers, pageable, profiler, stacks, sync, tensor_cores]
        text: {type: string}
        percent:
          anyOf:
          - {type: number}
          - {type: 'null'}
        device:
          anyOf:
          - {type: integer}
          - {type: 'null'}
        time_us:
          anyOf:
          - {type: number}
          - {type: 'null'}
        evidence: {type: string}
        count:
          anyOf:
          - {type: integer}
          - {type: 'null'}
      required: [topic, text, percent, device, time_us, evidence, count]
    AllocationRow:
      description: A time is None if it lies outside the trace.
      type: object
      properties:
        operator:
          anyOf:
          - {type: string}
          - {type: 'null'}
        size_bytes: {type: integer}
        allocated_at_us:
          anyOf:
          - {type: number}
          - {type: 'null'}
        released_at_us:
          anyOf:
          - {type: number}
          - {type: 'null'}
        duration_us:
          anyOf:
          - {type: number}
          - {type: 'null'}
      required: [operator, size_bytes, allocated_at_us, released_at_us, duration_us]
    AnnotationRow:
      type: object
      properties:
        name: {type: string}
        kind: {type: string}
        calls: {type: integer}
        host_self_us: {type: number}
        host_total_us: {type: number}
        host_median_us: {type: number}
        host_max_us: {type: number}
        device_total_us: {type: number}
      required: [name, kind, calls, host_self_us, host_total_us, host_median_us, host_max_us, device_total_us]
    Arrow:
      type: object
      properties:
        flow:
          enum: [backward, launch]
        from_lane: {type: integer}
        from_ns: {type: integer}
        to_lane: {type: integer}
        to_ns: {type: integer}
      required: [flow, from_lane, from_ns, to_lane, to_ns]
    CallStack:
      description: '`row` is its index in the table `operators:stack` or, given a shape, `operators:shape+stack`.


        `telling_frames` are the few that set it apart from other stacks, shortened.'
      type: object
      properties:
        row: {type: integer}
        figures: {$ref: '#/components/schemas/OperatorRow'}
        telling_frames:
          type: array
          items: {type: string}
      required: [row, figures, telling_frames]
    Ceilings:
      description: The most that the device can do.
      type: object
      properties:
        bytes_per_second: {type: number}
        flops_per_second: {type: number}
      required: [bytes_per_second, flops_per_second]
    Change:
      type: object
      properties:
        base: {type: number}
        other: {type: number}
        delta: {type: number}
        percent:
          anyOf:
          - {type: number}
          - {type: 'null'}
      required: [base, other, delta, percent]
    Choices:
      description: The names of the steps, and those of the ranges, the longest in total first.
      type: object
      properties:
        steps:
          type: array
          items: {type: string}
        ranges:
          type: array
          items: {type: string}
      required: [steps, ranges]
    CollectiveRow:
      type: object
      properties:
        worker: {type: string}
        name: {type: string}
        group: {type: string}
        calls: {type: integer}
        total_bytes: {type: integer}
        mean_bytes: {type: number}
        total_latency_us: {type: number}
        mean_latency_us: {type: number}
        total_transfer_us:
          anyOf:
          - {type: number}
          - {type: 'null'}
        mean_transfer_us:
          anyOf:
          - {type: number}
          - {type: 'null'}
        unmatched_calls: {type: integer}
        bus_bytes_per_second:
          anyOf:
          - {type: number}
          - {type: 'null'}
      required: [worker, name, group, calls, total_bytes, mean_bytes, total_latency_us, mean_latency_us,
        total_transfer_us, mean_transfer_us, unmatched_calls, bus_bytes_per_second]
    Contents:
      description: What `rank` can choose from, and whether the trace replays graphs that need a `capture`.
      type: object
      properties:
        ranks:
          type: array
          items: {type: string}
        needs_capture: {type: boolean}
      required: [ranks, needs_capture]
    Counter:
      type: object
      properties:
        device: {type: integer}
        name:
          enum: [sm_efficiency, utilization]
      required: [device, name]
    CriticalPath:
      type: object
      properties:
        total_us: {type: number}
        estimated_us: {type: number}
        rows:
          type: array
          items: {$ref: '#/components/schemas/PathRow'}
      required: [total_us, estimated_us, rows]
    Device:
      type: object
      properties:
        id: {type: integer}
        name: {type: string}
        memory_bytes:
          anyOf:
          - {type: integer}
          - {type: 'null'}
        compute_capability:
          anyOf:
          - type: array
            minItems: 2
            maxItems: 2
            prefixItems:
            - {type: integer}
            - {type: integer}
            items: false
          - {type: 'null'}
      required: [id, name, memory_bytes, compute_capability]
    Diff:
      description: '`other_warnings` are the damage of the other trace''s file.


        `instances` has what sets a kernel apart from the others of its short name.'
      type: object
      properties:
        steps:
          type: array
          items: {$ref: '#/components/schemas/PartChange'}
        operators:
          type: array
          items: {$ref: '#/components/schemas/OperatorChange'}
        kernels:
          type: array
          items: {$ref: '#/components/schemas/KernelChange'}
        other_warnings:
          type: array
          items: {type: string}
        instances:
          type: object
          additionalProperties: {type: string}
      required: [steps, operators, kernels, other_warnings, instances]
    DiffStage:
      description: '`trail` is the pairs from the whole traces down to this one.'
      type: object
      properties:
        trail:
          type: array
          items: {$ref: '#/components/schemas/StagePair'}
        children:
          type: array
          items: {$ref: '#/components/schemas/StagePair'}
        operators:
          type: array
          items: {$ref: '#/components/schemas/OperatorChange'}
        other_warnings:
          type: array
          items: {type: string}
      required: [trail, children, operators, other_warnings]
    Distributed:
      description: '`notes` say what could not be matched, and `errors` why a worker is left out.


        `warnings` has the damage of each worker''s file that has any. `caused_wait_us` is how long the
        others

        waited for each worker, in each of its steps.'
      type: object
      properties:
        workers:
          type: array
          items: {$ref: '#/components/schemas/Worker'}
        overlap:
          type: array
          items: {$ref: '#/components/schemas/OverlapRow'}
        waits:
          type: array
          items: {$ref: '#/components/schemas/WaitRow'}
        collectives:
          type: array
          items: {$ref: '#/components/schemas/CollectiveRow'}
        notes:
          type: array
          items: {type: string}
        errors:
          type: array
          items: {type: string}
        warnings:
          type: object
          additionalProperties:
            type: array
            items: {type: string}
        stragglers:
          type: array
          items: {$ref: '#/components/schemas/StragglerRow'}
        caused_wait_us:
          type: object
          additionalProperties:
            type: object
            additionalProperties: {type: number}
        sources:
          type: object
          additionalProperties: {$ref: '#/components/schemas/Source'}
      required: [workers, overlap, waits, collectives, notes, errors, warnings, stragglers, caused_wait_us,
        sources]
    Event:
      type: object
      properties:
        details: {$ref: '#/components/schemas/EventDetails'}
        place: {$ref: '#/components/schemas/Place'}
        links:
          type: array
          items: {$ref: '#/components/schemas/Link'}
      required: [details, place, links]
    EventDetails:
      description: Links are other events' indices.
      type: object
      properties:
        event: {type: integer}
        name: {type: string}
        short_name: {type: string}
        kind: {type: string}
        category: {type: string}
        track: {$ref: '#/components/schemas/Track'}
        start_us: {type: number}
        duration_us: {type: number}
        host_self_us:
          anyOf:
          - {type: number}
          - {type: 'null'}
        device_total_us:
          anyOf:
          - {type: number}
          - {type: 'null'}
        args: {type: object}
        parent:
          anyOf:
          - {type: integer}
          - {type: 'null'}
        owner:
          anyOf:
          - {type: integer}
          - {type: 'null'}
        launched:
          type: array
          items: {type: integer}
        forward:
          anyOf:
          - {type: integer}
          - {type: 'null'}
        backward:
          type: array
          items: {type: integer}
        launch:
          anyOf:
          - {$ref: '#/components/schemas/Launch'}
          - {type: 'null'}
        wgsl:
          anyOf:
          - {type: string}
          - {type: 'null'}
      required: [event, name, short_name, kind, category, track, start_us, duration_us, host_self_us,
        device_total_us, args, parent, owner, launched, forward, backward, launch, wgsl]
    FailedAllocation:
      type: object
      properties:
        time_us:
          anyOf:
          - {type: number}
          - {type: 'null'}
        requested_bytes: {type: integer}
        allocated_bytes: {type: integer}
        reserved_bytes:
          anyOf:
          - {type: integer}
          - {type: 'null'}
        largest_free_block_bytes:
          anyOf:
          - {type: integer}
          - {type: 'null'}
        device_free_bytes:
          anyOf:
          - {type: integer}
          - {type: 'null'}
        frames:
          type: array
          items: {type: string}
      required: [time_us, requested_bytes, allocated_bytes, reserved_bytes, largest_free_block_bytes,
        device_free_bytes, frames]
    Failure:
      type: object
      properties:
        error: {type: string}
      required: [error]
    GapRow:
      description: Its event is the kernel that ended it.
      type: object
      properties:
        device: {type: integer}
        start_us: {type: number}
        duration_us: {type: number}
        cause:
          enum: [copy, dataloader, launch, queued, sync, unknown]
        where: {type: string}
        step:
          anyOf:
          - {type: string}
          - {type: 'null'}
      required: [device, start_us, duration_us, cause, where, step]
    GpuSummary:
      description: From the first step's start to the last one's end. A figure is None if the trace lacks
        its data.
      type: object
      properties:
        id: {type: integer}
        name: {type: string}
        memory_bytes:
          anyOf:
          - {type: integer}
          - {type: 'null'}
        compute_capability:
          anyOf:
          - {type: string}
          - {type: 'null'}
        utilization_percent: {type: number}
        sm_efficiency_percent:
          anyOf:
          - {type: number}
          - {type: 'null'}
        occupancy_percent:
          anyOf:
          - {type: number}
          - {type: 'null'}
        tensor_cores_percent: {type: number}
        tensor_cores_unknown_percent: {type: number}
      required: [id, name, memory_bytes, compute_capability, utilization_percent, sm_efficiency_percent,
        occupancy_percent, tensor_cores_percent, tensor_cores_unknown_percent]
    HeldRow:
      type: object
      properties:
        operator:
          anyOf:
          - {type: string}
          - {type: 'null'}
        blocks: {type: integer}
        bytes: {type: integer}
      required: [operator, blocks, bytes]
    IdleRow:
      description: Its events are the kernels that ended the gaps.
      type: object
      properties:
        device: {type: integer}
        cause:
          enum: [copy, dataloader, launch, queued, sync, unknown]
        total_us: {type: number}
        percent: {type: number}
        gaps: {type: integer}
        longest_us: {type: number}
      required: [device, cause, total_us, percent, gaps, longest_us]
    KernelChange:
      type: object
      properties:
        name: {type: string}
        short_name: {type: string}
        calls: {$ref: '#/components/schemas/Change'}
        total_us: {$ref: '#/components/schemas/Change'}
        mean_us: {$ref: '#/components/schemas/Change'}
      required: [name, short_name, calls, total_us, mean_us]
    KernelRow:
      type: object
      properties:
        name: {type: string}
        short_name: {type: string}
        calls: {type: integer}
        total_us: {type: number}
        percent: {type: number}
        mean_us: {type: number}
        median_us: {type: number}
        std_dev_us: {type: number}
        p95_us: {type: number}
        min_us: {type: number}
        max_us: {type: number}
        tensor_cores_used:
          anyOf:
          - {type: boolean}
          - {type: 'null'}
        tensor_cores_us: {type: number}
        mean_blocks_per_sm:
          anyOf:
          - {type: number}
          - {type: 'null'}
        mean_occupancy_percent:
          anyOf:
          - {type: number}
          - {type: 'null'}
        operator:
          anyOf:
          - {type: string}
          - {type: 'null'}
        operator_eligible:
          anyOf:
          - {type: boolean}
          - {type: 'null'}
        launch:
          anyOf:
          - {$ref: '#/components/schemas/Launch'}
          - {type: 'null'}
        instance: {type: string}
      required: [name, short_name, calls, total_us, percent, mean_us, median_us, std_dev_us, p95_us, min_us,
        max_us, tensor_cores_used, tensor_cores_us, mean_blocks_per_sm, mean_occupancy_percent, operator,
        operator_eligible, launch, instance]
    Label:
      type: object
      properties:
        name: {type: string}
        kind: {type: string}
      required: [name, kind]
    LaneBars:
      description: 'Columns. A bar is `count` events that start in one pixel, and has the `event` and
        `label` of the first.


        `highlighted` lists the bars that hold a chosen event.'
      type: object
      properties:
        lane: {type: integer}
        start_ns:
          type: array
          items: {type: integer}
        duration_ns:
          type: array
          items: {type: integer}
        event:
          type: array
          items: {type: integer}
        count:
          type: array
          items: {type: integer}
        label:
          type: array
          items: {type: integer}
        highlighted:
          type: array
          items: {type: integer}
      required: [lane, start_ns, duration_ns, event, count, label, highlighted]
    Launch:
      description: How a kernel was launched. The last four are known of tinyinfer's kernels only.
      type: object
      properties:
        grid: {type: string}
        block: {type: string}
        registers_per_thread:
          anyOf:
          - {type: integer}
          - {type: 'null'}
        shared_memory_bytes:
          anyOf:
          - {type: integer}
          - {type: 'null'}
        variant: {type: string}
        module: {type: string}
        nodes:
          type: array
          items: {type: string}
        shader:
          anyOf:
          - {type: integer}
          - {type: 'null'}
      required: [grid, block, registers_per_thread, shared_memory_bytes, variant, module, nodes, shader]
    Levels:
      description: For each of the tracks' `counters`, its mean in each bucket of time, in percent.
      type: object
      properties:
        start_ns: {type: integer}
        bucket_ns: {type: integer}
        percent:
          type: array
          items:
            type: array
            items: {type: number}
      required: [start_ns, bucket_ns, percent]
    Link:
      type: object
      properties:
        relation:
          enum: [backward, forward, launch, launched, operator, parent]
        place: {$ref: '#/components/schemas/Place'}
      required: [relation, place]
    Loading:
      type: object
      properties:
        progress: {type: number}
      required: [progress]
    Match:
      description: '`place` is null if there are no more than `index` matches.'
      type: object
      properties:
        count: {type: integer}
        total_us: {type: number}
        place:
          anyOf:
          - {$ref: '#/components/schemas/Place'}
          - {type: 'null'}
        index: {type: integer}
      required: [count, total_us, place, index]
    Memory:
      type: object
      properties:
        curve:
          type: array
          items: {$ref: '#/components/schemas/MemoryPoint'}
        operators:
          type: array
          items: {$ref: '#/components/schemas/MemoryRow'}
      required: [curve, operators]
    MemoryDevice:
      type: object
      properties:
        name: {type: string}
        id:
          anyOf:
          - {type: integer}
          - {type: 'null'}
        events: {type: integer}
        peak_allocated_bytes: {type: integer}
        peak_at_us: {type: number}
        peak_reserved_bytes:
          anyOf:
          - {type: integer}
          - {type: 'null'}
        total_bytes:
          anyOf:
          - {type: integer}
          - {type: 'null'}
        is_relative: {type: boolean}
      required: [name, id, events, peak_allocated_bytes, peak_at_us, peak_reserved_bytes, total_bytes,
        is_relative]
    MemoryPeak:
      description: The rows and `before_trace_bytes` add up to the peak.
      type: object
      properties:
        time_us: {type: number}
        allocated_bytes: {type: integer}
        before_trace_bytes: {type: integer}
        rows:
          type: array
          items: {$ref: '#/components/schemas/HeldRow'}
      required: [time_us, allocated_bytes, before_trace_bytes, rows]
    MemoryPoint:
      type: object
      properties:
        time_us: {type: number}
        allocated_bytes: {type: integer}
        reserved_bytes:
          anyOf:
          - {type: integer}
          - {type: 'null'}
      required: [time_us, allocated_bytes, reserved_bytes]
    MemoryRow:
      type: object
      properties:
        name: {type: string}
        calls: {type: integer}
        increase_bytes: {type: integer}
        self_increase_bytes: {type: integer}
        allocations: {type: integer}
        self_allocations: {type: integer}
        allocated_bytes: {type: integer}
        self_allocated_bytes: {type: integer}
      required: [name, calls, increase_bytes, self_increase_bytes, allocations, self_allocations, allocated_bytes,
        self_allocated_bytes]
    ModuleRow:
      description: 'Rows come in the tree''s order: each module, then those inside it.'
      type: object
      properties:
        name: {type: string}
        path:
          type: array
          items: {type: string}
        occurrences: {type: integer}
        operators: {type: integer}
        host_self_us: {type: number}
        host_total_us: {type: number}
        device_self_us: {type: number}
        device_total_us: {type: number}
        backward_host_us: {type: number}
        backward_device_us: {type: number}
      required: [name, path, occurrences, operators, host_self_us, host_total_us, device_self_us, device_total_us,
        backward_host_us, backward_device_us]
    OperatorChange:
      type: object
      properties:
        name: {type: string}
        calls: {$ref: '#/components/schemas/Change'}
        host_self_us: {$ref: '#/components/schemas/Change'}
        host_total_us: {$ref: '#/components/schemas/Change'}
        device_self_us: {$ref: '#/components/schemas/Change'}
        device_total_us: {$ref: '#/components/schemas/Change'}
      required: [name, calls, host_self_us, host_total_us, device_self_us, device_total_us]
    OperatorRow:
      type: object
      properties:
        name: {type: string}
        calls: {type: integer}
        host_self_us: {type: number}
        host_total_us: {type: number}
        device_self_us: {type: number}
        device_total_us: {type: number}
        tensor_cores_eligible: {type: boolean}
        tensor_cores_self_percent:
          anyOf:
          - {type: number}
          - {type: 'null'}
        tensor_cores_total_percent:
          anyOf:
          - {type: number}
          - {type: 'null'}
        input_shape:
          anyOf:
          - {type: string}
          - {type: 'null'}
        call_stack:
          anyOf:
          - type: array
            items: {type: string}
          - {type: 'null'}
      required: [name, calls, host_self_us, host_total_us, device_self_us, device_total_us, tensor_cores_eligible,
        tensor_cores_self_percent, tensor_cores_total_percent, input_shape, call_stack]
    OutOfMemory:
      description: An allocation that failed. The program may have caught the error, as cuDNN's search
        does.
      type: object
      properties:
        time_us: {type: number}
        device: {type: string}
        requested_bytes:
          anyOf:
          - {type: integer}
          - {type: 'null'}
        allocated_bytes:
          anyOf:
          - {type: integer}
          - {type: 'null'}
        reserved_bytes:
          anyOf:
          - {type: integer}
          - {type: 'null'}
        operator:
          anyOf:
          - {type: string}
          - {type: 'null'}
      required: [time_us, device, requested_bytes, allocated_bytes, reserved_bytes, operator]
    Outline:
      type: object
      properties:
        stages:
          type: array
          items: {$ref: '#/components/schemas/OutlineStage'}
        is_complete: {type: boolean}
      required: [stages, is_complete]
    OutlineStage:
      type: object
      properties:
        name: {type: string}
        kind:
          enum: [annotation, backward, loader, module, optimizer, stretch, trace]
        depth: {type: integer}
        start_us: {type: number}
        host_us: {type: number}
        device_us: {type: number}
      required: [name, kind, depth, start_us, host_us, device_us]
    OverlapRow:
      description: One step of one worker, or its mean step. The four parts add up to the total.
      type: object
      properties:
        worker: {type: string}
        step: {type: string}
        total_us: {type: number}
        computation_us: {type: number}
        overlap_us: {type: number}
        communication_us: {type: number}
        other_us: {type: number}
      required: [worker, step, total_us, computation_us, overlap_us, communication_us, other_us]
    Overview:
      type: object
      properties:
        device_type:
          enum: [CPU, GPU]
        rank:
          anyOf:
          - {type: integer}
          - {type: 'null'}
        world_size:
          anyOf:
          - {type: integer}
          - {type: 'null'}
        steps:
          type: array
          items: {$ref: '#/components/schemas/StepRow'}
        mean_step: {$ref: '#/components/schemas/StepRow'}
        steps_left_out:
          type: array
          items: {type: string}
        gpus:
          type: array
          items: {$ref: '#/components/schemas/GpuSummary'}
        idle:
          type: array
          items: {$ref: '#/components/schemas/IdleRow'}
        advice:
          type: array
          items: {$ref: '#/components/schemas/Advice'}
        out_of_memory:
          type: array
          items: {$ref: '#/components/schemas/OutOfMemory'}
      required: [device_type, rank, world_size, steps, mean_step, steps_left_out, gpus, idle, advice,
        out_of_memory]
    PartChange:
      type: object
      properties:
        name: {type: string}
        mean_us: {$ref: '#/components/schemas/Change'}
      required: [name, mean_us]
    Parts:
      description: Each instant counts once, for the first of these that is under way.
      type: object
      properties:
        kernel: {type: number}
        memcpy: {type: number}
        memset: {type: number}
        communication: {type: number}
        runtime: {type: number}
        dataloader: {type: number}
        cpu: {type: number}
        other: {type: number}
      required: [kernel, memcpy, memset, communication, runtime, dataloader, cpu, other]
    PathRow:
      type: object
      properties:
        name: {type: string}
        kind:
          enum: [communication, host, kernel, launch, memcpy, memset, operator, queue, runtime, wait]
        total_us: {type: number}
        percent: {type: number}
      required: [name, kind, total_us, percent]
    Place:
      description: Where an event is on the timeline.
      type: object
      properties:
        event: {type: integer}
        name: {type: string}
        lane: {type: integer}
        start_ns: {type: integer}
        end_ns: {type: integer}
      required: [event, name, lane, start_ns, end_ns]
    RooflineRow:
      description: Calls of one kernel, or of one PyTorch operator, that all do the same amount of work.
      type: object
      properties:
        name: {type: string}
        detail: {type: string}
        nodes:
          type: array
          items: {type: string}
        calls: {type: integer}
        total_us: {type: number}
        flops: {type: integer}
        bytes: {type: integer}
        flops_per_byte:
          anyOf:
          - {type: number}
          - {type: 'null'}
        flops_per_second: {type: number}
        bytes_per_second: {type: number}
        bound:
          anyOf:
          - enum: [compute, memory]
          - {type: 'null'}
        percent_of_ceiling:
          anyOf:
          - {type: number}
          - {type: 'null'}
      required: [name, detail, nodes, calls, total_us, flops, bytes, flops_per_byte, flops_per_second,
        bytes_per_second, bound, percent_of_ceiling]
    Roofs:
      description: The share of kernel time that the roofline covers, and the maker's ceilings by element
        type.
      type: object
      properties:
        percent_covered: {type: number}
        stated:
          type: object
          additionalProperties: {$ref: '#/components/schemas/Ceilings'}
      required: [percent_covered, stated]
    RowIndex:
      type: object
      properties:
        row:
          anyOf:
          - {type: integer}
          - {type: 'null'}
      required: [row]
    Runs:
      type: object
      properties:
        logdirs:
          type: array
          items: {type: string}
        traces:
          type: array
          items: {$ref: '#/components/schemas/TraceFile'}
        is_scanning: {type: boolean}
        errors:
          type: array
          items: {type: string}
        snapshots:
          type: array
          items: {$ref: '#/components/schemas/TraceFile'}
      required: [logdirs, traces, is_scanning, errors, snapshots]
    Shader:
      type: object
      properties:
        wgsl: {type: string}
      required: [wgsl]
    Snapshot:
      description: Of one device. Allocated bytes are as requested, before the allocator rounds them.
      type: object
      properties:
        device: {type: integer}
        peak_bytes: {type: integer}
        reserved_at_peak_bytes:
          anyOf:
          - {type: integer}
          - {type: 'null'}
        peak_reserved_bytes:
          anyOf:
          - {type: integer}
          - {type: 'null'}
        at_peak:
          type: array
          items: {$ref: '#/components/schemas/StackRow'}
        out_of_memory:
          type: array
          items: {$ref: '#/components/schemas/FailedAllocation'}
        notes:
          type: array
          items: {type: string}
      required: [device, peak_bytes, reserved_at_peak_bytes, peak_reserved_bytes, at_peak, out_of_memory,
        notes]
    SnapshotHistory:
      description: 'Columns: what was allocated after so many `entries` of the history.'
      type: object
      properties:
        entries:
          type: array
          items: {type: integer}
        allocated_bytes:
          type: array
          items: {type: integer}
        by_stack:
          type: array
          items:
            type: array
            items: {type: integer}
      required: [entries, allocated_bytes, by_stack]
    SnapshotView:
      description: '`places` has the telling frames of each stack at the peak, and `failure_places` of
        each failure.'
      type: object
      properties:
        devices:
          type: array
          items: {type: integer}
        summary: {$ref: '#/components/schemas/Snapshot'}
        history: {$ref: '#/components/schemas/SnapshotHistory'}
        places:
          type: array
          items:
            type: array
            items: {type: string}
        failure_places:
          type: array
          items:
            type: array
            items: {type: string}
      required: [devices, summary, history, places, failure_places]
    Source:
      description: The parameters that name a worker's trace. A file of merged ranks holds several workers.
      type: object
      properties:
        worker: {type: string}
        rank:
          anyOf:
          - {type: string}
          - {type: 'null'}
      required: [worker, rank]
    StackRow:
      type: object
      properties:
        frames:
          type: array
          items: {type: string}
        bytes: {type: integer}
        count: {type: integer}
      required: [frames, bytes, count]
    Stage:
      type: object
      properties:
        name: {type: string}
        kind:
          enum: [annotation, backward, loader, module, optimizer, stretch, trace]
        start_us: {type: number}
        host_us: {type: number}
        device_us: {type: number}
        event:
          anyOf:
          - {type: integer}
          - {type: 'null'}
        children:
          type: array
          items: {$ref: '#/components/schemas/Stage'}
      required: [name, kind, start_us, host_us, device_us, event, children]
    StagePair:
      description: A side is None where its trace has nothing to match. The stages come without their
        children.
      type: object
      properties:
        path:
          type: array
          items: {type: integer}
        base:
          anyOf:
          - {$ref: '#/components/schemas/Stage'}
          - {type: 'null'}
        other:
          anyOf:
          - {$ref: '#/components/schemas/Stage'}
          - {type: 'null'}
        has_children: {type: boolean}
      required: [path, base, other, has_children]
    StepRow:
      type: object
      properties:
        name: {type: string}
        start_us: {type: number}
        total_us: {type: number}
        parts_us: {$ref: '#/components/schemas/Parts'}
      required: [name, start_us, total_us, parts_us]
    StragglerRow:
      type: object
      properties:
        worker: {type: string}
        rank:
          anyOf:
          - {type: integer}
          - {type: 'null'}
        caused_wait_us: {type: number}
        percent: {type: number}
        own_wait_us: {type: number}
        late_calls: {type: integer}
        matched_calls: {type: integer}
        steps:
          type: array
          items: {type: string}
        doing: {type: string}
      required: [worker, rank, caused_wait_us, percent, own_wait_us, late_calls, matched_calls, steps,
        doing]
    Stretch:
      type: object
      properties:
        start_ns: {type: integer}
        end_ns: {type: integer}
      required: [start_ns, end_ns]
    Summary:
      description: '`missing` is what the profiler did not record, and `warnings` the damage that the
        file has.'
      type: object
      properties:
        events: {type: integer}
        is_tinyinfer: {type: boolean}
        has_device_work: {type: boolean}
        percent_without_operator: {type: number}
        missing:
          type: array
          items:
            enum: [annotations, kernels, memory, modules, operators, overview, roofline, shapes, stacks]
        warnings:
          type: array
          items: {type: string}
        memory_devices:
          type: array
          items: {$ref: '#/components/schemas/MemoryDevice'}
        ceilings:
          anyOf:
          - {$ref: '#/components/schemas/Ceilings'}
          - {type: 'null'}
        end_us: {type: number}
        graph_notes:
          type: array
          items: {type: string}
        percent_in_unmatched_graphs: {type: number}
      required: [events, is_tinyinfer, has_device_work, percent_without_operator, missing, warnings, memory_devices,
        ceilings, end_us, graph_notes, percent_in_unmatched_graphs]
    TotalRow:
      type: object
      properties:
        name: {type: string}
        kind: {type: string}
        calls: {type: integer}
        total_us: {type: number}
        short_name: {type: string}
        instance: {type: string}
      required: [name, kind, calls, total_us, short_name, instance]
    TraceFile:
      description: Its `version` changes when the file does. `file` names it for good; its `span` may
        change.
      type: object
      properties:
        run: {type: string}
        worker: {type: string}
        span: {type: string}
        version: {type: string}
        file: {type: string}
      required: [run, worker, span, version, file]
    Track:
      description: A host thread or a device stream.
      type: object
      properties:
        process: {type: string}
        thread: {type: string}
        on_device: {type: boolean}
        process_name: {type: string}
        thread_name: {type: string}
      required: [process, thread, on_device, process_name, thread_name]
    TrackLanes:
      description: A thread or a stream. Events that nest or overlap lie in further lanes.
      type: object
      properties:
        track: {$ref: '#/components/schemas/Track'}
        first_lane: {type: integer}
        lanes: {type: integer}
      required: [track, first_lane, lanes]
    Tracks:
      description: '`chosen` is the time of the part that was asked for. It is empty for the whole trace.'
      type: object
      properties:
        end_ns: {type: integer}
        tracks:
          type: array
          items: {$ref: '#/components/schemas/TrackLanes'}
        counters:
          type: array
          items: {$ref: '#/components/schemas/Counter'}
        chosen:
          type: array
          items: {$ref: '#/components/schemas/Stretch'}
      required: [end_ns, tracks, counters, chosen]
    Viewport:
      description: Where `arrows` would crowd, they are an even sample of the `arrows_in_range`.
      type: object
      properties:
        lanes:
          type: array
          items: {$ref: '#/components/schemas/LaneBars'}
        labels:
          type: array
          items: {$ref: '#/components/schemas/Label'}
        levels: {$ref: '#/components/schemas/Levels'}
        arrows:
          type: array
          items: {$ref: '#/components/schemas/Arrow'}
        arrows_in_range: {type: integer}
      required: [lanes, labels, levels, arrows, arrows_in_range]
    WaitRow:
      type: object
      properties:
        worker: {type: string}
        step: {type: string}
        transfer_us: {type: number}
        waiting_us: {type: number}
        unmatched_us: {type: number}
      required: [worker, step, transfer_us, waiting_us, unmatched_us]
    Worker:
      type: object
      properties:
        name: {type: string}
        node: {type: string}
        process:
          anyOf:
          - {type: string}
          - {type: 'null'}
        rank:
          anyOf:
          - {type: integer}
          - {type: 'null'}
        world_size:
          anyOf:
          - {type: integer}
          - {type: 'null'}
        backend:
          anyOf:
          - {type: string}
          - {type: 'null'}
        devices:
          type: array
          items: {$ref: '#/components/schemas/Device'}
      required: [name, node, process, rank, world_size, backend, devices]
