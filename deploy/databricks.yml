bundle:
  name: acu-spark
  databricks_cli_version: ">= 0.256.0" # From then on, a glob takes only the newest wheel.

variables:
  ratings:
    description: The catalog table of ratings, such as main.shop.ratings.
  output:
    description: A folder in a Volume, such as /Volumes/main/shop/models/acu.
  database:
    description: The schema to publish the tables in, such as main.acu.
  gpu_node:
    description: A node type with one GPU and four cores.
    default: g5.xlarge

sync:
  paths: [..]

artifacts:
  wheel:
    type: whl
    path: ..
    dynamic_version: true # Serverless keeps a wheel by its version, and would run the old code.
    build: python -m pip wheel --no-deps --wheel-dir dist .

resources:
  jobs:
    condense_serverless:
      name: acu-spark condense (serverless)
      max_concurrent_runs: 1
      schedule:
        quartz_cron_expression: 0 0 3 * * ?
        timezone_id: UTC
        pause_status: UNPAUSED
      environments:
        - environment_key: acu
          spec:
            environment_version: "4"
            dependencies: [../dist/*.whl]
      tasks:
        - task_key: condense
          environment_key: acu
          max_retries: 2
          min_retry_interval_millis: 120000
          python_wheel_task:
            package_name: acu_spark
            entry_point: acu-spark
            parameters: [condense, --ratings, "${var.ratings}", --output, "${var.output}",
                         --database, "${var.database}", --keep, "7"]

    condense_gpu:
      name: acu-spark condense (GPU)
      max_concurrent_runs: 1
      schedule:
        quartz_cron_expression: 0 0 3 * * ?
        timezone_id: UTC
        pause_status: PAUSED
      tasks:
        - task_key: condense
          max_retries: 2
          min_retry_interval_millis: 120000
          new_cluster:
            spark_version: 17.3.x-gpu-ml-scala2.13
            node_type_id: ${var.gpu_node}
            num_workers: 2
            data_security_mode: SINGLE_USER
            runtime_engine: STANDARD
            spark_conf:
              spark.task.resource.gpu.amount: "0.25"
          libraries:
            - whl: ../dist/*.whl
            - pypi:
                package: cupy-cuda12x
          python_wheel_task:
            package_name: acu_spark
            entry_point: acu-spark
            parameters: [condense, --ratings, "${var.ratings}", --output, "${var.output}",
                         --database, "${var.database}", --keep, "7", --device, gpu]
