from cwcf_ray.cli.main import main

main()
