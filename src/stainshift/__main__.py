from stainshift.cli.main import main

main()
