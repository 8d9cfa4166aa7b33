# 配置
- id: another-plugin
  config:
    key: !!js process.env.ANOTHER_KEY
- id: dsh-cybernetics
  config:
    roundsPerSubgoal: 5
    gateMode: denylist
    gatedTools: [bash, write]
    roles:
      写作: { provider: zai, model: glm-5, reasoningEffort: high }
