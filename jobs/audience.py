"""spark-submit jobs/audience.py --help"""

from acu_spark.cli import job

if __name__ == "__main__":
    job("audience")
