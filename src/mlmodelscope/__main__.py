from mlmodelscope.cli.main import main

raise SystemExit(main())
