- insert:
    - id: provider-bridge
      name: '@provider-bridge/dsh-bundle'
      config:
        socketPath: !!js dshHomePath('lwui-provider/llm.sock')
