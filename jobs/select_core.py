"""spark-submit jobs/select_core.py --help"""

from acu_spark.cli import job

if __name__ == "__main__":
    job("select-core")
