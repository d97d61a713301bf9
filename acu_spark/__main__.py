from acu_spark.cli import main

main()
