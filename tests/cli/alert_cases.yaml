# For `promtool test rules`: each alert fires on its fault, and none on a healthy or a quiet server.
rule_files: [../../deploy/prometheus/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'hermes_xml_calls_total{instance="healthy",outcome="clean"}', values: 0+100x60}
      - {series: 'hermes_xml_calls_total{instance="healthy",outcome="failed"}', values: 0+1x60}
      - {series: 'hermes_xml_turns_total{instance="healthy",ending="call"}', values: 0+100x60}
      - {series: 'hermes_xml_turns_total{instance="healthy",ending="cut_in_answer"}', values: 0+1x60}
      - {series: 'hermes_xml_problems_total{instance="healthy",cause="steered_markup"}', values: 0+9x60}
      - {series: 'hermes_xml_calls_total{instance="quiet",outcome="cut"}', values: 0x40 1x20}
      - {series: 'hermes_xml_turns_total{instance="quiet",ending="cut_in_call"}', values: 0x40 1x20}
      - {series: 'hermes_xml_refused_requests_total{instance="quiet",route="/v1/messages"}', values: 0x50 1x10}
      - {series: 'hermes_xml_calls_total{instance="ill",outcome="clean"}', values: 0+4x60}
      - {series: 'hermes_xml_calls_total{instance="ill",outcome="failed"}', values: 0+1x60}
      - {series: 'hermes_xml_turns_total{instance="ill",ending="call"}', values: 0+4x60}
      - {series: 'hermes_xml_turns_total{instance="ill",ending="cut_in_reasoning"}', values: 0+1x60}
      - {series: 'hermes_xml_problems_total{instance="ill",cause="steered_key"}', values: 0x50 1x10}
      - {series: 'hermes_xml_problems_total{instance="ill",cause="internal_error"}', values: 0x50 1x10}
      - {series: 'hermes_xml_refused_requests_total{instance="ill",route="/v1/messages"}', values: 0+1x60}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="HermesXmlSteeredCalls",instance="ill"}', value: 1}
          - {labels: '{alertname="HermesXmlCallsFail",instance="ill"}', value: 1}
          - {labels: '{alertname="HermesXmlTurnsLost",instance="ill"}', value: 1}
          - {labels: '{alertname="HermesXmlRequestsRefused",instance="ill"}', value: 1}
          - {labels: '{alertname="HermesXmlParserFault",instance="ill"}', value: 1}
