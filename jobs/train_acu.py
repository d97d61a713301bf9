"""spark-submit jobs/train_acu.py --help"""

from acu_spark.cli import job

if __name__ == "__main__":
    job("train-acu")
