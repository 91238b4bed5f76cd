"""The processor on Kafka. Only this package imports Faust and aiokafka."""
