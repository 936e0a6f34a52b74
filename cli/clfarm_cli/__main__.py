from clfarm_cli.app import main

main()
