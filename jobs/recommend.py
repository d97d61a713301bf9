"""spark-submit jobs/recommend.py --help"""

from acu_spark.cli import job

if __name__ == "__main__":
    job("recommend")
